// Why a turn or a call has to wait.

import { hasText, translated } from "../text/language.js";

// `wait` is a `session.queued` event, or has the `key` of a text.
export function writeWait(element, { key, state, position, seconds }) {
  key ??= hasText(`queued.${state}`) ? `queued.${state}` : "queued.busy";
  const keys = seconds && state !== "held" ? [key, "usualLoad"] : [key];
  // Unchanged text is left alone, or a screen reader would announce it again.
  const shown = JSON.stringify([keys, position, seconds]);
  if (element.dataset.shown === shown) return;
  element.dataset.shown = shown;
  element.replaceChildren(...keys.map((each) => translated("span", each, { position, seconds })));
}
