// What the server last said about itself.

import { get } from "./http.js";

// The first of these that any engine is in stands for the server.
const BEST_FIRST = ["ready", "busy", "starting", "reloading", "restarting", "failed", "stopped"];

// The last status, and its `health`. Until there is one, nothing is ruled out.
export const server = {
  health: "connecting",
  engines: [],
  speech: true,
  vision: true,
  context: 8192,
  max_message_mb: 256,
};
// Fires "status" after each look, and "back" when the server answers after it did not.
export const statusEvents = new EventTarget();

export const maxMessageBytes = () => server.max_message_mb * 2 ** 20;
export const isAnswering = () => !["offline", "locked"].includes(server.health);

export async function refreshStatus() {
  const wasAnswering = isAnswering();
  try {
    Object.assign(server, await get("status"));
    const states = server.engines.map((engine) => engine.state);
    server.health = server.draining ? "draining" : BEST_FIRST.find((state) => states.includes(state));
  } catch (error) {
    server.health = error.reason === "invalid_api_key" ? "locked" : "offline";
  }
  statusEvents.dispatchEvent(new Event("status"));
  if (isAnswering() && !wasAnswering) statusEvents.dispatchEvent(new Event("back"));
}
