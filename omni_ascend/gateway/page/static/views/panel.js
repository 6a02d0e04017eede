// The side panel: open beside the chat where there is room, and over it on request where not.

import { preferences } from "../storage.js";
import { byId } from "./dom.js";

export function startPanel() {
  const [panel, toggle, instructions] = ["panel", "health", "instructions"].map(byId);
  const roomy = matchMedia("(min-width: 900px)");
  const show = (open) => {
    panel.hidden = !open;
    toggle.setAttribute("aria-expanded", open);
  };
  toggle.onclick = () => show(panel.hidden);
  roomy.onchange = () => show(roomy.matches);
  document.querySelector("main").onpointerdown = () => roomy.matches || show(false);
  show(roomy.matches);

  instructions.value = preferences.get("instructions") ?? "";
  instructions.oninput = () => preferences.set("instructions", instructions.value);
}
