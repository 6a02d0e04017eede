// A question and its reply on screen, with what can be done to them.

import { label, translated } from "../text/language.js";
import { actionButton, byId, element, isComposing } from "./dom.js";
import { discardPreviews, preview } from "./preview.js";
import { Reply } from "./reply.js";
import { addToTranscript } from "./transcript.js";

const CONTINUABLE = ["cutShort", "stopped"];

export class ExchangeView {
  reply = new Reply();
  #exchange;
  #actions;
  #text;
  #edit = actionButton("write", "edit", () => this.#startEditing());
  #element;

  constructor(exchange, actions) {
    const { question, reply } = (this.#exchange = exchange);
    this.#actions = actions;
    this.#text = element("p", "", question.text);
    this.#text.hidden = !question.text;
    const asked = element("article", "question", ...question.attachments.map(preview), this.#text, this.#edit);
    this.#element = element("div", "exchange", asked, this.reply.element);
    if (reply.text) this.reply.addText(reply.text);
    addToTranscript(this.#element, { follow: true });
  }

  finish() {
    const { text, remarks, leftOut } = this.#exchange.reply;
    const buttons = [actionButton("retry", "retry", this.#actions.onRetry)];
    if (text && remarks.some((remark) => CONTINUABLE.includes(remark))) {
      buttons.push(actionButton("onward", "continue", this.#actions.onContinue));
    }
    for (const button of buttons) button.classList.add("on-last");
    this.reply.finish(remarks, buttons);
    if (!leftOut) return;
    // Below the reply, which is where the user is looking.
    this.#element.appendChild(translated("p", "leftOut", { count: leftOut })).className = "note";
  }

  // It stays to be read, but is no part of the conversation.
  breakOff() {
    this.reply.finish(["broken"]);
    this.#edit.remove();
    this.showPlace({ last: false, leftOut: true });
  }

  showPlace({ last, leftOut }) {
    this.#element.classList.toggle("last", last);
    this.#element.classList.toggle("left-out", leftOut);
  }

  hide(hidden) {
    this.#element.hidden = hidden;
  }

  remove() {
    discardPreviews(this.#element);
    this.#element.remove();
  }

  #startEditing() {
    const { text, attachments } = this.#exchange.question;
    const field = label(element("textarea"), "edit");
    const [cancel, submit] = ["cancel", "sendEdited"].map((key) => translated("button", key));
    const editor = element("div", "editor", field, element("div", "tools", cancel, submit));
    const close = () => {
      editor.replaceWith(this.#edit);
      this.#text.hidden = !text;
      this.#edit.focus();
    };
    submit.className = "primary";
    cancel.onclick = close;
    submit.onclick = () => {
      if ((!field.value.trim() && !attachments.length) || !byId("call").hidden) return;
      close();
      this.#actions.onEdit(field.value.trim());
    };
    field.onkeydown = (event) => {
      if (isComposing(event) || event.shiftKey || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      (event.key === "Enter" ? submit : cancel).click();
    };
    field.value = text;
    field.rows = 4;
    this.#text.hidden = true;
    this.#edit.replaceWith(editor);
    field.focus();
  }
}
