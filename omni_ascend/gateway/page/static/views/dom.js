// Elements are built here from nodes and strings, and a string is always text.

import { translated } from "../text/language.js";

// Safari ends a composition before the key press that ended it, which then has only this code.
const IME_KEY_CODE = 229;

export const byId = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

export function actionButton(iconName, key, onClick) {
  const button = element("button", "action", icon(iconName), translated("span", key));
  button.onclick = () => onClick();
  return button;
}

export const isComposing = (event) => event.isComposing || event.keyCode === IME_KEY_CODE;
export const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
export const setPressed = (button, pressed) => button.setAttribute("aria-pressed", pressed);

export function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}
