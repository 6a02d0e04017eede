// Elements carry the keys of their words, so a change of language reaches all that is on screen.

import { preferences } from "../storage.js";
import en from "./en.js";
import zh from "./zh.js";

let chinese = (preferences.get("language") ?? navigator.language).startsWith("zh");

export function startLanguage() {
  document.getElementById("language").onclick = () => {
    chinese = !chinese;
    preferences.set("language", chinese ? "zh" : "en");
    translatePage();
  };
  translatePage();
}

export const hasText = (key) => key in en;

// In English most of the server's reasons need no words of ours: its own message follows.
export function words(key, values = {}) {
  const table = chinese ? zh : en;
  const text = table[key] ?? (key.startsWith("problem.") ? table["problem.other"] : key);
  return text.replace(/{(\w+)}/g, (_, name) => values[name]);
}

export function write(element, text, values = {}) {
  return translate(element, { text, values: JSON.stringify(values) });
}

export function label(element, key, values = {}) {
  return translate(element, { label: key, values: JSON.stringify(values) });
}

export function translated(tag, key, values = {}) {
  return write(document.createElement(tag), key, values);
}

function translatePage() {
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  for (const element of document.querySelectorAll("[data-text], [data-label], [data-placeholder]")) {
    translate(element);
  }
}

function translate(element, changes = {}) {
  const data = Object.assign(element.dataset, changes);
  const values = JSON.parse(data.values ?? "{}");
  const filled = (key) => words(key, values);
  // Unchanged text is left alone, or a screen reader would announce it again.
  if (data.text && element.textContent !== filled(data.text)) element.textContent = filled(data.text);
  if (data.label) element.title = element.ariaLabel = filled(data.label);
  if (data.placeholder) element.placeholder = element.ariaLabel = filled(data.placeholder);
  return element;
}
