// Light or dark: the system's choice until the user makes one.

import { preferences } from "../storage.js";
import { byId } from "./dom.js";

export function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement.dataset;
  const apply = () => {
    root.theme = preferences.get("theme") ?? (system.matches ? "dark" : "light");
  };
  system.onchange = apply;
  byId("theme").onclick = () => {
    preferences.set("theme", root.theme === "dark" ? "light" : "dark");
    apply();
  };
  apply();
}
