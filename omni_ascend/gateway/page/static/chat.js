// Turn by turn. Each turn has a session of its own, so no engine waits while the user thinks.

import { History } from "./history.js";
import { decodePcm } from "./media/encoding.js";
import { player } from "./media/player.js";
import { byName, textPart } from "./server/media-ids.js";
import { events } from "./server/session.js";
import { hasText } from "./text/language.js";
import { Composer } from "./views/composer.js";
import { byId } from "./views/dom.js";
import { clearProblem, showProblem } from "./views/problem.js";
import { server } from "./views/status.js";
import { Reply, addNote, addQuestion, clearTranscript, fade } from "./views/transcript.js";
import { chosenVoice } from "./views/voice-picker.js";

let history = new History();
let composer;
let running = null;

export function startChat() {
  composer = new Composer(send, stopChat);
  player.addEventListener("change", showActivity);
  byId("new-chat").onclick = () => {
    stopChat();
    history = new History();
    clearTranscript();
    clearProblem();
    composer.focus();
  };
}

export function stopChat() {
  running?.abort();
  player.stop();
}

function showActivity() {
  composer.showActivity({ answering: Boolean(running), playing: player.playing });
}

async function send(draft) {
  clearProblem();
  player.stop();
  if (draft.speak) player.wake();
  running = new AbortController();
  showActivity();
  const question = addQuestion(draft);
  const turn = { draft, history, reply: new Reply(), signal: running.signal, skipped: 0 };
  try {
    const content = draft.attachments.map((attachment) => attachment.part);
    if (draft.text) content.push(textPart(draft.text));
    const done = await askWithWhatFits(turn, content);
    // A new chat has begun meanwhile.
    if (turn.history !== history) return;
    if (done || turn.reply.text) keep(turn, { content, question }, done);
    else takeBack(turn, question);
  } catch (error) {
    player.stop();
    takeBack(turn, question);
    showProblem(error);
  } finally {
    running = null;
    showActivity();
  }
}

async function askWithWhatFits(turn, content) {
  const { messages, skipped } = turn.history.upTo(content, server.max_message_mb * 2 ** 20);
  turn.skipped = skipped;
  try {
    return await ask(turn, messages, true).catch((error) => {
      // With no room for the input to wait in, wait for an engine first.
      if (error.reason !== "waiting_memory_full") throw error;
      return ask(turn, messages, false);
    });
  } catch (error) {
    throw namingFiles(error, messages.length - 1, turn.draft.attachments);
  }
}

// Returns `response.done`, or nothing if the user stopped the turn.
async function ask(turn, messages, inputFirst) {
  const { draft, reply, signal } = turn;
  const tts = draft.speak ? { enabled: true, voice: chosenVoice() } : { enabled: false };
  const input = { messages, fit_history: true, streaming: true, tts };
  let attempts = 0;
  for await (const event of events("turn_based", byId("instructions").value, signal, { input_first: inputFirst })) {
    if (event.type === "session.queued") reply.showWait(`queued.${event.state}`, event);
    else if (event.type === "session.accepted" || event.type === "media.missing") {
      // A second miss means that the server cannot keep it all.
      event.append(++attempts > 2 ? input : { ...input, messages: byName(messages, event.media_ids) });
    } else if (event.type === "session.created") {
      reply.showWait("thinking");
      if (!attempts) event.append(input);
    } else if (event.kind === "text") reply.addText(event.text);
    else if (event.kind === "audio") reply.addSpeech(decodePcm(event.audio));
    else if (event.type === "history.trimmed") turn.skipped += event.exchanges;
    else if (event.type === "response.done") return event;
  }
}

function keep({ reply, skipped }, exchange, done) {
  reply.finish(...remarksOn(done));
  const forgotten = history.add({ ...exchange, reply, answer: [textPart(reply.text)] }, skipped);
  for (const old of forgotten) fade(old.question, old.reply.element);
  if (skipped) addNote("forgotten", { count: skipped }, exchange.question);
}

function remarksOn(done) {
  if (!done) return ["stopped"];
  const reasons = (done.warnings ?? []).map(({ reason }) => reason);
  const remarks = reasons.map((reason) => (hasText(`warning.${reason}`) ? `warning.${reason}` : "warning.other"));
  const atLimit = done.finish_reason === "length" && !reasons.includes("degenerate_output");
  return atLimit ? ["cutShort", ...remarks] : remarks;
}

function takeBack({ draft, reply }, question) {
  composer.restore(draft);
  if (reply.text) {
    reply.finish("broken");
    fade(question, reply.element);
  } else {
    question.remove();
    reply.element.remove();
  }
}

// The server names a part by its place in the request; the user knows it by its file name.
function namingFiles(error, index, attachments) {
  const place = new RegExp(`input\\.messages\\[${index}\\]\\.content\\[(\\d+)\\]`, "g");
  error.message = error.message.replace(place, (found, part) => attachments[part]?.name ?? found);
  return error;
}
