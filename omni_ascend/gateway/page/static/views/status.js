// Watches `/status`, and shows the engines and what this server can do.

import { get } from "../server/http.js";
import { translated, write } from "../text/language.js";
import { byId, element } from "./dom.js";
import { showVoices } from "./voice-picker.js";

const POLL_MS = 2000;
// The header shows the first of these that any engine is in.
const BEST_FIRST = ["ready", "busy", "starting", "restarting", "failed", "stopped"];

// The last status. Until there is one, nothing is ruled out.
export const server = { speech: true, vision: true, max_message_mb: Infinity };
let shown = "";

export async function watchStatus() {
  for (;;) {
    if (!document.hidden && !byId("key-dialog").open) await refreshStatus();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

export async function refreshStatus() {
  try {
    show(Object.assign(server, await get("status")));
  } catch (error) {
    shown = "";
    showHealth(error.reason === "invalid_api_key" ? "locked" : "offline");
    for (const id of ["engines", "server-facts"]) byId(id).replaceChildren();
  }
}

function show(status) {
  // Redrawing an unchanged panel would take away the user's selection.
  const text = JSON.stringify(status);
  if (text === shown) return;
  shown = text;
  const states = status.engines.map((engine) => engine.state);
  showHealth(status.draining ? "draining" : BEST_FIRST.find((state) => states.includes(state)));
  byId("simulated").hidden = !status.simulated;
  byId("speak").hidden = !status.speech;
  showVoices(status.speech ? status.voices : []);
  byId("camera").hidden = !status.vision;
  byId("engines").replaceChildren(...status.engines.map(engineCard));
  byId("server-facts").replaceChildren(
    ...fact("waiting", status.queue),
    ...fact("context", status.context),
    ...fact("node", status.node),
    ...fact("version", status.version),
  );
  const warnings = new Set([status, ...status.engines].flatMap((each) => each.warnings));
  byId("warnings").replaceChildren(...[...warnings].map((text) => element("li", "", text)));
}

function showHealth(state) {
  byId("health").dataset.state = state;
  write(byId("health-text"), `state.${state}`);
}

function engineCard(engine) {
  const state = element("span", "state", element("span", "dot"), translated("span", `state.${engine.state}`));
  const latency = engine.first_text_ms === null ? "–" : `${Math.round(engine.first_text_ms)} ms`;
  const facts = element("dl", "", ...fact("device", engine.device), ...fact("firstText", latency));
  if (engine.restarts) facts.append(...fact("restarts", engine.restarts));
  const name = translated("span", "engine", { name: engine.name });
  const card = element("li", "", element("h3", "", name, state), facts);
  if (engine.last_error && !["ready", "busy"].includes(engine.state)) {
    card.append(element("p", "", engine.last_error.message));
  }
  card.dataset.state = engine.state;
  return card;
}

function fact(key, value) {
  return [translated("dt", key), element("dd", "", String(value))];
}
