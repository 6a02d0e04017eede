// Keeps asking for the server's status, and shows the engines and what this server can do.

import { hasTextEngine, isAnswering, refreshStatus, server, statusEvents } from "../server/status.js";
import { label, translated, write } from "../text/language.js";
import { byId, element } from "./dom.js";
import { describeProblem } from "./problem.js";
import { showVoices } from "./voice-picker.js";

const POLL_MS = 2000;

let shown = "";

export async function watchStatus() {
  statusEvents.addEventListener("status", () => show(server));
  for (;;) {
    if (!document.hidden && !byId("key-dialog").open) await refreshStatus();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

function show(status) {
  // Redrawing an unchanged panel would take away the user's selection.
  const text = JSON.stringify(status);
  if (text === shown) return;
  shown = text;
  showHealth(status.health);
  if (!isAnswering()) {
    for (const id of ["engines", "server-facts", "warnings"]) byId(id).replaceChildren();
    return;
  }
  byId("simulated").hidden = !status.simulated;
  byId("speak").hidden = !status.speech;
  showVoices(status.speech ? status.voices : []);
  showCalls(status.calls);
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

function showCalls(allowed) {
  byId("call-starter").disabled = !allowed;
  write(byId("call-starter").lastChild, allowed ? "startCallHint" : "callsOffWhy");
  write(label(byId("start-call"), allowed ? "call" : "callsOffWhy").lastChild, allowed ? "call" : "callsOff");
}

function engineCard(engine) {
  const state = element("span", "state", element("span", "dot"), translated("span", `state.${engine.state}`));
  const latency = engine.first_text_ms === null ? "–" : `${Math.round(engine.first_text_ms)} ms`;
  const facts = element("dl", "", ...fact("device", engine.device), ...fact("firstText", latency));
  if (engine.restarts) facts.append(...fact("restarts", engine.restarts));
  const name = translated("span", hasTextEngine() ? `engine.${engine.kind}` : "engine", { name: engine.name });
  const card = element("li", "", element("h3", "", name, state), facts);
  if (engine.last_error && !["ready", "busy", "asleep"].includes(engine.state)) {
    card.append(describeProblem(engine.last_error));
  }
  card.dataset.state = engine.state;
  return card;
}

function fact(key, value) {
  return [translated("dt", key), element("dd", "", String(value))];
}
