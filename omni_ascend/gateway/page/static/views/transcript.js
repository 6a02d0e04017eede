// The conversation on screen.

import { translated } from "../text/language.js";
import { byId } from "./dom.js";
import { discardPreviews } from "./preview.js";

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

export function addToTranscript(child, { follow = false } = {}) {
  following ||= follow;
  log.append(child);
}

export function addNote(key) {
  log.appendChild(translated("p", key)).className = "note";
}
