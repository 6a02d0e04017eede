// The message being written: its text, its attachments, and the buttons around it.

import { readAttachment } from "../media/attachments.js";
import { preferences } from "../storage.js";
import { label } from "../text/language.js";
import { byId, element, icon, isPressed, setPressed } from "./dom.js";
import { onFiles } from "./file-input.js";
import { discardPreviews, preview } from "./preview.js";
import { showProblem } from "./problem.js";
import { Recorder } from "./recorder.js";
import { server } from "./status.js";

// Safari ends a composition before the key press that ended it, which then has only this code.
const IME_KEY_CODE = 229;

export class Composer {
  #field = byId("message");
  #attachments = [];
  #reading = Promise.resolve();
  #activity = { answering: false, playing: false };
  #recorder = new Recorder((file) => this.#attach([file]), () => this.#refresh());
  #onSend;

  constructor(onSend, onStop) {
    this.#onSend = onSend;
    onFiles((files) => this.#attach(files));
    byId("send").onclick = () => this.#send();
    byId("stop").onclick = () => {
      onStop();
      this.focus();
    };
    document.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !isComposing(event)) onStop();
    });
    this.#field.oninput = () => this.#refresh();
    this.#field.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
      event.preventDefault();
      this.#send();
    };
    const speak = byId("speak");
    setPressed(speak, preferences.get("speak") !== "false");
    speak.onclick = () => {
      setPressed(speak, !isPressed(speak));
      preferences.set("speak", String(isPressed(speak)));
    };
    this.#refresh();
  }

  // Not on a touch screen, where it would raise the keyboard over the reply.
  focus() {
    if (matchMedia("(pointer: coarse)").matches) return;
    this.#field.focus();
  }

  showActivity(activity) {
    this.#activity = activity;
    this.#refresh();
  }

  // Puts back a message that was not answered, ahead of anything written since.
  restore({ text, attachments }) {
    this.#field.value = [text, this.#field.value].filter(Boolean).join("\n");
    this.#setAttachments([...attachments, ...this.#attachments]);
  }

  async #send() {
    await this.#recorder.finish();
    await this.#reading;
    const speak = server.speech && isPressed(byId("speak"));
    const draft = { text: this.#field.value.trim(), attachments: this.#attachments, speak };
    if (this.#activity.answering || !(draft.text || draft.attachments.length)) return;
    this.#field.value = "";
    this.#setAttachments([]);
    this.focus();
    this.#onSend(draft);
  }

  #attach(files) {
    for (const file of files) {
      this.#reading = this.#reading
        .then(() => readAttachment(file))
        .then((attachment) => this.#setAttachments([...this.#attachments, attachment]))
        .catch(showProblem);
    }
    this.focus();
  }

  #setAttachments(attachments) {
    this.#attachments = attachments;
    discardPreviews(byId("tray"));
    byId("tray").append(...attachments.map((attachment) => this.#chip(attachment)));
    this.#refresh();
  }

  #chip(attachment) {
    const remove = label(element("button", "", icon("close")), "remove", { name: attachment.name });
    remove.onclick = () => {
      this.#setAttachments(this.#attachments.filter((other) => other !== attachment));
      this.focus();
    };
    return element("div", "chip", preview(attachment), remove);
  }

  #refresh() {
    const { answering, playing } = this.#activity;
    const hasDraft = this.#field.value.trim() || this.#attachments.length || this.#recorder.active;
    byId("stop").hidden = !answering && !playing;
    byId("send").hidden = answering || (playing && !hasDraft);
    byId("send").disabled = !hasDraft;
    byId("start-call").disabled = this.#recorder.active;
    this.#field.style.height = "auto";
    if (this.#field.value) this.#field.style.height = `${this.#field.scrollHeight}px`;
  }
}

function isComposing(event) {
  return event.isComposing || event.keyCode === IME_KEY_CODE;
}
