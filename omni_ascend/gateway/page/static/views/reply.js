// One reply on screen, in a chat or a call.

import { player } from "../media/player.js";
import { translated } from "../text/language.js";
import { copyButton } from "./copy-button.js";
import { actionButton, element } from "./dom.js";
import { MarkdownView } from "./markdown.js";
import { writeWait } from "./wait.js";

export class Reply {
  text = "";
  // Resolves once its footer is on screen.
  finished = null;
  #speech = [];
  #body = new MarkdownView();
  #wait = element("p", "wait");
  element = element("article", "reply", this.#body.element, this.#wait);

  // With nothing, it stops saying why it waits.
  showWait(wait) {
    this.#wait.hidden = !wait;
    if (wait) writeWait(this.#wait, wait);
  }

  addText(text) {
    this.text += text;
    this.showWait(null);
    // Screen readers then read the reply once, when it is whole.
    this.element.ariaBusy = "true";
    this.#body.show(this.text);
  }

  keepSpeech(samples) {
    this.#speech.push(samples);
  }

  finish(remarks = [], buttons = []) {
    this.#wait.remove();
    const footer = element("footer");
    if (this.text.trim()) footer.append(copyButton(() => this.text.trim()));
    else if (!remarks.length) remarks = ["emptyReply"];
    if (this.#speech.length) footer.append(this.#replayButton());
    footer.append(...buttons, ...remarks.map((remark) => translated("span", remark)));
    this.finished = this.#body.drawn.then(() => {
      this.element.ariaBusy = "false";
      this.element.append(footer);
    });
  }

  #replayButton() {
    const button = actionButton("speaker", "replay", () => this.#speech.forEach(player.begin()));
    button.classList.add("replay");
    return button;
  }
}
