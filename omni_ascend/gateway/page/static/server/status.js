// What the server last said about itself.

import { get } from "./http.js";

// The first of these that any engine is in stands for the server.
const BEST_FIRST = ["ready", "busy", "starting", "reloading", "restarting", "asleep", "failed", "stopped"];
// A server that works answers a look at its status well within this.
const SILENT_MS = 5000;

// The last status, and its `health`. Until there is one, nothing is ruled out.
export const server = {
  health: "connecting",
  engines: [],
  waiting: [],
  calls: true,
  speech: true,
  vision: true,
  context: 8192,
  max_message_mb: 256,
};
// Fires "status" after each look, and "back" when the server answers after it did not.
export const statusEvents = new EventTarget();

export const maxMessageBytes = () => server.max_message_mb * 2 ** 20;
export const isAnswering = () => !["offline", "locked"].includes(server.health);
export const hasTextEngine = () => server.engines.some(({ kind }) => kind === "text");

// When the first look began that the server has not answered since.
let unansweredSince = Infinity;

// Whether the server gives no sign of life: neither its status, nor an event since `heardAt`.
export const isSilent = (heardAt) => performance.now() - Math.max(unansweredSince, heardAt) > SILENT_MS;

export async function refreshStatus() {
  const wasAnswering = isAnswering();
  unansweredSince = Math.min(unansweredSince, performance.now());
  try {
    Object.assign(server, await get("status"));
    const states = server.engines.map((engine) => engine.state);
    server.health = server.draining ? "draining" : BEST_FIRST.find((state) => states.includes(state));
  } catch (error) {
    server.health = error.reason === "invalid_api_key" ? "locked" : "offline";
  }
  if (server.health !== "offline") unansweredSince = Infinity;
  statusEvents.dispatchEvent(new Event("status"));
  if (isAnswering() && !wasAnswering) statusEvents.dispatchEvent(new Event("back"));
}
