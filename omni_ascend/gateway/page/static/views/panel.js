// The side panel, with the system prompt.

import { preferences } from "../storage.js";
import { byId } from "./dom.js";
import { startDrawer } from "./drawer.js";

export function startPanel() {
  startDrawer(byId("panel"), [byId("show-panel"), byId("health")], "(min-width: 900px)");
  const instructions = byId("instructions");
  instructions.value = preferences.get("instructions") ?? "";
  instructions.oninput = () => preferences.set("instructions", instructions.value);
}
