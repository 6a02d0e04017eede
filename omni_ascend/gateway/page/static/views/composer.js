// The message being written: its text, its attachments, and the buttons around it.

import { isBlank, newQuestion } from "../conversations/conversation.js";
import { player } from "../media/player.js";
import { server, statusEvents } from "../server/status.js";
import { preferences } from "../storage.js";
import { byId, isComposing, isPressed, setPressed } from "./dom.js";
import { onFiles } from "./file-input.js";
import { clearProblemsThat } from "./problem.js";
import { Recorder } from "./recorder.js";
import { Tray } from "./tray.js";

export class Composer {
  #field = byId("message");
  #activity = { answering: false, playing: false };
  #tray = new Tray(() => {
    this.#changed();
    if (document.activeElement === document.body) this.focus();
  });
  #recorder = new Recorder((file) => this.#attach([file]), () => this.#refresh());
  // A message that was sent, and waits for its files to be uploaded: {text}.
  #sending = null;
  #onSend;
  #onChange;

  constructor({ onSend, onStop, onChange }) {
    this.#onSend = onSend;
    this.#onChange = onChange;
    onFiles((files) => this.#attach(files));
    byId("send").onclick = () => this.#send();
    byId("stop").onclick = () => {
      onStop();
      this.focus();
    };
    document.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || isComposing(event) || !byId("call").hidden) return;
      if (this.#recorder.active) this.finishRecording();
      else onStop();
    });
    byId("key-dialog").addEventListener("close", () => this.focus());
    statusEvents.addEventListener("status", () => this.#showButtons());
    this.#field.oninput = () => this.#changed();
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
      if (!isPressed(speak)) player.stop();
    };
    this.#refresh();
  }

  get wantsSpeech() {
    return server.speech && isPressed(byId("speak")) && !this.#recorder.active;
  }

  // Not on a touch screen, where it would raise the keyboard over the reply.
  focus() {
    if (matchMedia("(pointer: coarse)").matches || byId("key-dialog").open) return;
    this.#field.focus();
  }

  // Resolves once the recording, if there is one, is among the attachments.
  finishRecording() {
    return this.#recorder.finish();
  }

  showActivity(activity) {
    this.#activity = activity;
    this.#refresh();
  }

  show({ text, attachments }) {
    this.#sending = null;
    this.#field.value = text;
    this.#tray.clear();
    this.#tray.putBack(attachments);
    this.#refresh();
  }

  // Puts back a message that was not answered, ahead of anything written since.
  restore({ text, attachments }) {
    this.#field.value = [text, this.#field.value].filter(Boolean).join("\n");
    this.#tray.putBack(attachments);
    this.#changed();
  }

  // Takes out a message that was put back, if nothing in it has been changed since.
  withdraw({ text, attachments }) {
    const ids = (all) => all.map(({ id }) => id).join();
    if (this.#field.value !== text || ids(this.#tray.attachments) !== ids(attachments)) return;
    this.show(newQuestion());
    this.#changed();
  }

  cancelSending() {
    const sending = this.#sending;
    this.#sending = null;
    if (sending) this.restore({ text: sending.text, attachments: [] });
  }

  // What is typed or attached from here on belongs to the next message.
  async #send() {
    if (this.#activity.answering || this.#sending) return;
    // Now, while the press still counts as the user's.
    if (server.speech) player.wake();
    const sending = (this.#sending = { text: this.#field.value });
    this.#field.value = "";
    this.#refresh();
    this.focus();
    await this.finishRecording();
    const attachments = await this.#tray.whenJudged();
    if (this.#sending !== sending) return;
    const question = attachments && newQuestion(sending.text.trim(), attachments);
    if (!question || isBlank(question) || this.#activity.answering) return this.cancelSending();
    this.#sending = null;
    this.#tray.clear(attachments);
    this.#onSend(question);
    this.#changed();
  }

  #attach(files) {
    this.#tray.addFiles(files);
    this.focus();
  }

  #changed() {
    if (this.#tray.isEmpty && !this.#field.value) clearProblemsThat((error) => error.isAboutContent);
    this.#refresh();
    const text = [this.#sending?.text, this.#field.value].filter(Boolean).join("\n");
    this.#onChange({ text, attachments: this.#tray.attachments });
  }

  #refresh() {
    this.#showButtons();
    this.#field.style.height = "auto";
    if (this.#field.value) this.#field.style.height = `${this.#field.scrollHeight}px`;
  }

  #showButtons() {
    const { playing } = this.#activity;
    const answering = this.#activity.answering || Boolean(this.#sending);
    byId("sending").hidden = !this.#sending;
    byId("sending-text").textContent = this.#sending?.text ?? "";
    const hasDraft = this.#field.value.trim() || !this.#tray.isEmpty || this.#recorder.active;
    byId("stop").hidden = !answering && !playing;
    byId("send").hidden = answering || (playing && !hasDraft);
    byId("send").disabled = !hasDraft;
    byId("start-call").disabled = this.#recorder.active || !server.calls;
  }
}
