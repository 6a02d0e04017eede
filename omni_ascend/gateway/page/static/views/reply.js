// One reply on screen, in a chat or a call.

import { player } from "../media/player.js";
import { translated, write } from "../text/language.js";
import { copyButton } from "./copy-button.js";
import { actionButton, element } from "./dom.js";
import { MarkdownView } from "./markdown.js";

export class Reply {
  text = "";
  #speech = [];
  #body = new MarkdownView();
  #wait = element("p", "wait");
  element = element("article", "reply", this.#body.element, this.#wait);

  showWait(key, { position, seconds } = {}) {
    write(this.#wait, key, { position, seconds });
  }

  addText(text) {
    this.text += text;
    this.#wait.remove();
    // Screen readers then read the reply once, when it is whole.
    this.element.ariaBusy = "true";
    this.#body.show(this.text);
  }

  keepSpeech(samples) {
    this.#speech.push(samples);
  }

  async finish(remarks = [], buttons = []) {
    this.#wait.remove();
    const footer = element("footer");
    if (this.text.trim()) footer.append(copyButton(() => this.text.trim()));
    else if (!remarks.length) remarks = ["emptyReply"];
    if (this.#speech.length) footer.append(this.#replayButton());
    footer.append(...buttons, ...remarks.map((remark) => translated("span", remark)));
    await this.#body.drawn;
    this.element.ariaBusy = "false";
    this.element.append(footer);
  }

  #replayButton() {
    const button = actionButton("speaker", "replay", () => this.#speech.forEach(player.begin()));
    button.classList.add("replay");
    return button;
  }
}
