// The message being written: its text, its attachments, and the buttons around it.

import { newQuestion } from "../conversations/conversation.js";
import { player } from "../media/player.js";
import { server } from "../server/status.js";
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
  // Aborted when another conversation's draft is shown.
  #showing = new AbortController();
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
    if (matchMedia("(pointer: coarse)").matches) return;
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
    this.#showing.abort();
    this.#showing = new AbortController();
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

  async #send() {
    const { signal } = this.#showing;
    // Now, while the press still counts as the user's.
    if (server.speech) player.wake();
    await this.finishRecording();
    if (!(await this.#tray.isSendable()) || signal.aborted) return;
    const question = newQuestion(this.#field.value.trim(), this.#tray.attachments);
    if (this.#activity.answering || !(question.text || question.attachments.length)) return;
    this.show(newQuestion());
    this.#onSend(question);
    this.#changed();
    this.focus();
  }

  #attach(files) {
    this.#tray.addFiles(files);
    this.focus();
  }

  #changed() {
    if (this.#tray.isEmpty && !this.#field.value) clearProblemsThat((error) => error.isAboutContent);
    this.#refresh();
    this.#onChange(newQuestion(this.#field.value, this.#tray.attachments));
  }

  #refresh() {
    const { answering, playing } = this.#activity;
    const hasDraft = this.#field.value.trim() || !this.#tray.isEmpty || this.#recorder.active;
    byId("stop").hidden = !answering && !playing;
    byId("send").hidden = answering || (playing && !hasDraft);
    byId("send").disabled = !hasDraft;
    byId("start-call").disabled = this.#recorder.active;
    this.#field.style.height = "auto";
    if (this.#field.value) this.#field.style.height = `${this.#field.scrollHeight}px`;
  }
}
