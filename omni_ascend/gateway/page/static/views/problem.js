// The one place where failures are shown, just above the input, for as long as they hold.

import { Failure } from "../failure.js";
import { isAnswering, server, statusEvents } from "../server/status.js";
import en from "../text/en.js";
import { translated } from "../text/language.js";
import { byId, element } from "./dom.js";

const isServing = () => ["ready", "busy", "asleep"].includes(server.health);
// How the server's status shows that a cause has gone.
const IS_OVER = {
  unreachable: isAnswering,
  invalid_api_key: isAnswering,
  queue_full: () => isServing() && !server.queue,
  queue_timeout: () => server.health === "ready",
  crash_loop: isServing,
  loading: isServing,
  no_engine: isServing,
  no_host: isServing,
  omni_init_failed: isServing,
  shutting_down: isServing,
  unavailable: isServing,
};

let shown = [];
const toldOnce = new Set();

// With `once`, a failure that keeps happening stays away after it was dismissed.
export function showProblem(error, { once = false } = {}) {
  if (!(error instanceof Failure)) console.error(error);
  if (once && toldOnce.has(error.reason)) return;
  if (once) toldOnce.add(error.reason);
  const isSame = (other) => JSON.stringify(other) === JSON.stringify(error) && other.message === error.message;
  show([...shown.filter((other) => !isSame(other)), error]);
}

// All of them, or those with these reasons.
export function clearProblem(...reasons) {
  for (const reason of reasons) toldOnce.delete(reason);
  clearProblemsThat(({ reason }) => (reasons.length ? reasons.includes(reason) : !toldOnce.has(reason)));
}

export function clearProblemsThat(matches) {
  if (shown.some(matches)) show(shown.filter((error) => !matches(error)));
}

function show(errors) {
  shown = errors;
  byId("problem-list").replaceChildren(...errors.map(describeProblem));
  byId("problem").hidden = !errors.length;
}

// In the page's language by its reason, above what more the server's own words say.
export function describeProblem({ reason, values, message, names = [] }) {
  const ours = en[`problem.${reason}`] ?? "";
  const detail = element("p", "detail", message.startsWith(ours) ? message.slice(ours.length).trim() : message);
  detail.lang = "en";
  const files = names.length ? [element("strong", "", `${names.join(", ")}: `)] : [];
  return element("div", "", ...files, translated("strong", `problem.${reason}`, values), detail);
}

byId("dismiss").onclick = () => show([]);
statusEvents.addEventListener("status", () => clearProblemsThat(({ reason }) => IS_OVER[reason]?.()));
statusEvents.addEventListener("back", () => clearProblem("connection_lost"));
