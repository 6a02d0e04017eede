// The choice among the host's stored voices. Without any, it stays hidden.

import { preferences } from "../storage.js";
import { translated } from "../text/language.js";
import { byId } from "./dom.js";

let shown = "";

// The empty string is the server's default.
export const chosenVoice = () => byId("voice").value;

export function showVoices(names = []) {
  // Redrawing would close the list under the user's pointer.
  if (names.join() === shown) return;
  shown = names.join();
  const picker = byId("voice");
  const usual = Object.assign(translated("option", "defaultVoice"), { value: "" });
  picker.replaceChildren(usual, ...names.map((name) => new Option(name, name)));
  picker.value = names.includes(preferences.get("voice")) ? preferences.get("voice") : "";
  picker.onchange = () => preferences.set("voice", picker.value);
  byId("voices").hidden = !names.length;
}
