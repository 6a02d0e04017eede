// The conversation on screen.

import { player } from "../media/player.js";
import { translated, write } from "../text/language.js";
import { byId, element, icon } from "./dom.js";
import { render } from "./markdown.js";
import { discardPreviews, preview } from "./preview.js";

const NEAR_END_PIXELS = 48;
const log = byId("transcript");
const scroller = byId("scroller");

// Follow new text, unless the user has scrolled up to read.
let following = true;
let lastTop = 0;
scroller.onscroll = () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  const nearEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
  following = nearEnd || (following && scrollTop >= lastTop);
  lastTop = scrollTop;
};
const follower = new ResizeObserver(() => {
  byId("welcome").hidden = log.hasChildNodes();
  if (following && log.hasChildNodes()) scroller.scrollTop = scroller.scrollHeight;
});
follower.observe(log);
follower.observe(scroller);

export function clearTranscript() {
  discardPreviews(log);
}

export function addQuestion({ text, attachments }) {
  const question = element("article", "question", ...attachments.map(preview));
  if (text) question.append(element("p", "", text));
  following = true;
  return log.appendChild(question);
}

export function addNote(key, values = {}, before = null) {
  log.insertBefore(translated("p", key, values), before).className = "note";
}

// Marks messages that the model will not be sent again.
export function fade(...messages) {
  for (const message of messages) message.classList.add("forgotten");
}

export class Reply {
  text = "";
  #speech = [];
  #body = element("div", "text");
  #wait = element("p", "wait");
  element = element("article", "reply", this.#body, this.#wait);

  constructor() {
    this.showWait("connecting");
    log.append(this.element);
  }

  showWait(key, { position } = {}) {
    write(this.#wait, key, { position });
  }

  addText(text) {
    this.text += text;
    this.#wait.remove();
    // Screen readers then read the reply once, when it is whole.
    this.element.ariaBusy = "true";
    this.#body.replaceChildren(...render(this.text.trim()));
  }

  addSpeech(samples) {
    this.#speech.push(samples);
    player.add(samples);
  }

  finish(...remarks) {
    this.#wait.remove();
    this.element.ariaBusy = "false";
    const footer = element("footer");
    if (this.#speech.length) footer.append(this.#replayButton());
    if (!remarks.length && !this.text.trim()) remarks.push("emptyReply");
    footer.append(...remarks.map((remark) => translated("span", remark)));
    this.element.append(footer);
  }

  #replayButton() {
    const button = element("button", "replay", icon("speaker"), translated("span", "replay"));
    button.onclick = () => {
      player.stop();
      player.wake();
      for (const samples of this.#speech) player.add(samples);
    };
    return button;
  }
}
