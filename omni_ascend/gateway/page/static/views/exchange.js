// A question and its reply on screen, with what can be done to them.

import { chosenOf, isBroken } from "../conversations/conversation.js";
import { label, translated } from "../text/language.js";
import { actionButton, element, icon } from "./dom.js";
import { Editor } from "./editor.js";
import { discardPreviews, preview } from "./preview.js";
import { Reply } from "./reply.js";
import { addToTranscript } from "./transcript.js";

const CONTINUABLE = ["cutShort", "stopped"];

export class ExchangeView {
  reply;
  #exchange;
  #actions;
  // The attempt whose reply is still arriving.
  #arriving = null;
  #editor = null;
  #element = element("div", "exchange");

  constructor(exchange, actions) {
    this.#exchange = exchange;
    this.#actions = actions;
    addToTranscript(this.#element, { follow: true });
  }

  get hasUnsentEdit() {
    return Boolean(this.#editor?.hasChanges);
  }

  get edit() {
    return this.#editor.question;
  }

  showArriving(attempt) {
    this.#show(attempt);
    this.#arriving = attempt;
  }

  showChosen() {
    const attempt = chosenOf(this.#exchange);
    // One that has just arrived keeps its speech, and the user's selection in it.
    if (attempt !== this.#arriving) this.#show(attempt);
    this.#arriving = null;
    const { text, remarks, leftOut } = attempt.reply;
    const buttons = [...this.#pager(), actionButton("retry", "retry", () => this.#actions.onRetry(attempt))];
    if (text && remarks.some((remark) => CONTINUABLE.includes(remark))) {
      buttons.push(actionButton("onward", "continue", () => this.#actions.onContinue(attempt)));
    }
    for (const button of buttons) button.classList.add("on-last");
    this.reply.finish(remarks, buttons);
    if (!leftOut || isBroken(attempt)) return;
    // Below the reply, which is where the user is looking.
    this.#element.appendChild(translated("p", "leftOut", { count: leftOut })).className = "note";
  }

  showPlace({ last, leftOut }) {
    this.#element.classList.toggle("last", last);
    this.#element.classList.toggle("left-out", leftOut);
  }

  remove() {
    discardPreviews(this.#element);
    this.#element.remove();
  }

  #show({ question, reply }) {
    const text = element("p", "", question.text);
    text.hidden = !question.text;
    const edit = actionButton("write", "edit", () => this.#startEditing(question, asked, edit));
    const asked = element("article", "question", ...question.attachments.map(preview), text, edit);
    this.reply = new Reply();
    if (reply.text) this.reply.addText(reply.text);
    // An edit that is under way stays, whatever becomes of the reply.
    const editor = this.#editor?.element;
    editor?.remove();
    discardPreviews(this.#element);
    this.#element.append(asked, this.reply.element);
    if (editor) asked.append(editor);
  }

  #pager() {
    const { attempts, chosen } = this.#exchange;
    if (attempts.length < 2) return [];
    const [back, forth] = [["previous", chosen - 1], ["next", chosen + 1]].map(([way, index]) => {
      const button = label(element("button", "action", icon(way)), `${way}Attempt`);
      button.disabled = !attempts[index];
      button.onclick = async () => {
        this.#actions.onChoose(index);
        await this.reply.finished;
        this.#element.querySelector(".pager button:enabled")?.focus({ preventScroll: true });
      };
      return button;
    });
    return [element("div", "pager", back, `${chosen + 1}/${attempts.length}`, forth)];
  }

  #startEditing(question, asked, button) {
    this.#editor = new Editor(question, (edited) => {
      this.#editor = null;
      button.focus();
      if (edited) this.#actions.onEdit(edited);
    });
    asked.append(this.#editor.element);
    this.#editor.focus();
  }
}
