// One reply as it arrives: its text, its speech, what is to be said of it, and why it keeps us waiting.

import { decodePcm } from "./media/encoding.js";
import { player } from "./media/player.js";
import { newId } from "./server/media-ids.js";
import { hasTextEngine, isSilent, server } from "./server/status.js";
import { turnEvents } from "./server/turn.js";
import { hasText } from "./text/language.js";

const LOOK_MS = 500;

// Fills `reply` and its `view`, and calls `onText` after each piece. Returns whether the reply
// ended by itself, which it has not if the user stopped it.
export async function receiveAnswer(turn, reply, view, signal, onText) {
  player.stop();
  const play = turn.speak ? player.begin() : null;
  let wait = { key: "connecting" };
  let begun = false;
  let heardAt = performance.now();
  const showWait = () => {
    // After a crash the turn queues again, and no event says when that wait is over.
    const isBack = wait && begun && !server.waiting.length && server.engines.some(({ state }) => state === "busy");
    view.showWait(isSilent(heardAt) ? { key: "serverSilent" } : isBack ? { key: "thinking" } : wait);
  };
  const looking = setInterval(showWait, LOOK_MS);
  showWait();
  try {
    for await (const event of turnEvents(turn, signal)) {
      heardAt = performance.now();
      if (event.type === "response.done") {
        reply.remarks = remarksOn(event, turn);
        return true;
      }
      if (event.type === "history.trimmed") reply.leftOut = event.exchanges;
      else if (event.type === "session.queued") wait = event;
      else if (event.type === "session.created") [begun, wait] = [true, { key: "thinking" }];
      else if (event.kind === "text") {
        wait = null;
        // Another tab may send the text so far, and the server would keep that under this id.
        Object.assign(reply, { id: newId(), text: reply.text + event.text });
        view.addText(event.text);
        onText();
      } else if (event.kind === "audio") {
        const samples = decodePcm(event.audio);
        view.keepSpeech(samples);
        play(samples);
      }
      showWait();
    }
    return false;
  } finally {
    clearInterval(looking);
  }
}

function remarksOn(done, turn) {
  const reasons = (done.warnings ?? []).map(({ reason }) => reason);
  const remarks = reasons.map((reason) => (hasText(`warning.${reason}`) ? `warning.${reason}` : "warning.other"));
  if (done.finish_reason === "length" && !reasons.includes("degenerate_output")) {
    remarks.unshift("cutShort", ...(turn.speak ? ["speechIsShorter"] : []));
  }
  if (hasTextEngine() && hasText(`answeredBy.${done.engine}`)) remarks.push(`answeredBy.${done.engine}`);
  return [...new Set(remarks)];
}
