// The one place where a failure is shown, just above the input.

import { Failure } from "../failure.js";
import { hasText, write } from "../text/language.js";
import { byId } from "./dom.js";

export function showProblem(error) {
  if (!(error instanceof Failure)) console.error(error);
  const key = `problem.${error.reason}`;
  write(byId("problem-title"), hasText(key) ? key : "problem.other", error.values);
  byId("problem-detail").textContent = error.message;
  byId("problem").hidden = false;
}

export function clearProblem() {
  byId("problem").hidden = true;
}

byId("dismiss").onclick = clearProblem;
