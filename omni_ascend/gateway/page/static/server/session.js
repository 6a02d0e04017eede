// One session on `/backend`.

import { Failure } from "../failure.js";
import { get, keyBytes } from "./http.js";

// The server's events, until `signal` aborts or the caller leaves the loop; either frees the
// engine. Each gains `append(input)`. Any other ending throws a Failure. `options` are further
// fields of `session.init`.
export async function* events(mode, instructions, signal, options) {
  if (signal.aborted) return;
  const socket = connect();
  const send = (message) => socket.send(JSON.stringify(message));
  const append = (input) => send({ type: "input.append", input });
  const inbox = [];
  let opened = false;
  let wake = () => {};
  const arrive = (event) => {
    inbox.push(event);
    wake();
  };
  socket.onopen = () => {
    opened = true;
    const payload = { mode, system_prompt: instructions, queue_updates: true, ...options };
    send({ type: "session.init", payload });
  };
  socket.onmessage = ({ data }) => arrive(JSON.parse(data));
  socket.onclose = () => arrive(null);
  signal.addEventListener("abort", () => wake());
  try {
    while (!signal.aborted) {
      if (!inbox.length) {
        await new Promise((resolve) => (wake = resolve));
        continue;
      }
      const event = inbox.shift();
      if (!event) throw opened ? new Failure("connection_lost") : await whyNotOpened();
      if (event.type === "session.closed") throw new Failure(event.reason, event.diagnostic?.message);
      yield { ...event, append };
    }
  } finally {
    socket.close();
  }
}

function connect() {
  const url = new URL("backend", document.baseURI);
  const key = btoa(keyBytes()).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const protocols = key ? ["omni-ascend", `key.${key}`] : ["omni-ascend"];
  return new WebSocket(url.href.replace(/^http/, "ws"), protocols);
}

// Browsers hide why a handshake failed. A plain request meets the same refusal, and may read it.
async function whyNotOpened() {
  const failure = await get("backend").catch((error) => error);
  const admitted = !(failure instanceof Failure) || failure.reason === "bad_request";
  return admitted ? new Failure("no_websocket") : failure;
}
