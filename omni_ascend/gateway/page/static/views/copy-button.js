// Copies a text, and says so for a moment.

import { write } from "../text/language.js";
import { actionButton } from "./dom.js";

const CONFIRM_MS = 1500;

export function copyButton(textOf) {
  const button = actionButton("copy", "copy", async () => {
    write(button.lastChild, (await copy(textOf())) ? "copied" : "notCopied");
    setTimeout(() => write(button.lastChild, "copy"), CONFIRM_MS);
  });
  button.classList.add("copy");
  return button;
}

function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  // A page that came over plain HTTP has only the older way.
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  const copied = document.execCommand("copy");
  document.oncopy = null;
  return copied;
}
