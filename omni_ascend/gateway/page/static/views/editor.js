// A question that is being changed: its text, and which of its files stay.

import { isBlank, newQuestion } from "../conversations/conversation.js";
import { label, translated } from "../text/language.js";
import { byId, element, isComposing } from "./dom.js";
import { discardPreviews, removablePreview } from "./preview.js";

export class Editor {
  element;
  #original;
  #kept;
  #field = label(element("textarea"), "edit");

  // `onClose` gets the new question, or nothing if the user cancels.
  constructor(question, onClose) {
    this.#original = question;
    this.#kept = new Set(question.attachments);
    const [cancel, submit] = ["cancel", "sendEdited"].map((key) => translated("button", key));
    const chips = question.attachments.map((attachment) =>
      removablePreview(attachment, () => {
        this.#kept.delete(attachment);
        this.focus();
      }),
    );
    const tools = element("div", "tools", cancel, submit);
    this.element = element("div", "editor", element("div", "chips", ...chips), this.#field, tools);
    const close = (edited) => {
      discardPreviews(this.element);
      this.element.remove();
      onClose(edited);
    };
    submit.className = "primary";
    cancel.onclick = () => close();
    submit.onclick = () => {
      if (!isBlank(this.question) && byId("call").hidden) close(this.question);
    };
    this.#field.onkeydown = (event) => {
      if (isComposing(event) || event.shiftKey || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      (event.key === "Enter" ? submit : cancel).click();
    };
    this.#field.value = question.text;
    this.#field.rows = 4;
  }

  get question() {
    return newQuestion(this.#field.value.trim(), [...this.#kept]);
  }

  get hasChanges() {
    return this.question.text !== this.#original.text || this.#kept.size < this.#original.attachments.length;
  }

  focus() {
    this.#field.focus();
  }
}
