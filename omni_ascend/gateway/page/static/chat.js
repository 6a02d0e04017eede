// The open conversation: sending, retrying and editing its turns, and keeping it stored.

import { newConversation, newQuestion } from "./conversations/conversation.js";
import { deleteConversation, loadConversation, saveConversation } from "./conversations/store.js";
import { decodePcm } from "./media/encoding.js";
import { player } from "./media/player.js";
import { newId } from "./server/media-ids.js";
import { server, statusEvents } from "./server/status.js";
import { turnEvents } from "./server/turn.js";
import { thisTab } from "./storage.js";
import { hasText, words } from "./text/language.js";
import { Composer } from "./views/composer.js";
import { ConversationList } from "./views/conversation-list.js";
import { byId } from "./views/dom.js";
import { ExchangeView } from "./views/exchange.js";
import { clearProblem, showProblem } from "./views/problem.js";
import { clearTranscript } from "./views/transcript.js";
import { chosenVoice } from "./views/voice-picker.js";

const SAVE_REPLY_MS = 1000;
// Characters that tell the model where to go on, even if the reply itself no longer fits.
const QUOTED_ENDING = 100;

let conversation = newConversation();
const views = new Map();
let composer;
let list;
// The turn that is being answered: how to stop it, and the promise of its end.
let running = null;

export async function startChat() {
  composer = new Composer({ onSend: send, onStop: stopChat, onChange: keepDraft });
  list = new ConversationList({ onOpen: reopen, onDelete: remove });
  player.addEventListener("change", showActivity);
  // Firefox closes the socket while the page still runs, which would count as a broken reply.
  addEventListener("beforeunload", stopChat);
  byId("new-chat").onclick = () => open(newConversation());
  const id = thisTab.get("conversation");
  await (id ? reopen(id) : open(conversation));
}

export function stopChat() {
  running?.stopping.abort();
  player.stop();
}

// Whatever is under way ends in the conversation where it began.
async function settle() {
  stopChat();
  await running?.ended;
  await composer.finishRecording();
}

async function open(next) {
  await settle();
  conversation = next;
  thisTab.set("conversation", next.id);
  clearProblem();
  clearTranscript();
  views.clear();
  for (const exchange of next.exchanges) addView(exchange).finish();
  showActivity();
  composer.show(next.draft);
  composer.focus();
  list.refresh(next.id);
}

async function reopen(id) {
  await settle();
  try {
    await open((await loadConversation(id)) ?? newConversation());
  } catch (error) {
    await open(newConversation());
    showProblem(error);
  }
}

async function remove(id) {
  if (id === conversation.id) await open(newConversation());
  await deleteConversation(id).catch(showProblem);
  list.refresh(conversation.id);
}

async function save() {
  try {
    await saveConversation(conversation);
    clearProblem("not_stored");
    thisTab.set("conversation", conversation.id);
    list.refresh(conversation.id);
  } catch (error) {
    showProblem(error, { once: true });
  }
}

function keepDraft(draft) {
  conversation.draft = draft;
  save();
}

function addView(exchange) {
  const view = new ExchangeView(exchange, {
    onEdit: (text) => askAgain(exchange, newQuestion(text, exchange.question.attachments)),
    onRetry: () => askAgain(exchange, exchange.question),
    onContinue: () => {
      const ending = [...exchange.reply.text.trim()].slice(-QUOTED_ENDING).join("");
      send(newQuestion(words("continuePrompt", { ending })));
    },
  });
  views.set(exchange, view);
  return view;
}

function showActivity() {
  composer.showActivity({ answering: Boolean(running), playing: player.playing });
  const { exchanges } = conversation;
  const leftOut = exchanges.at(-1)?.reply.leftOut;
  exchanges.forEach((exchange, index) => {
    views.get(exchange).showPlace({ last: index === exchanges.length - 1, leftOut: index < leftOut });
  });
}

// An earlier question is changed in a copy, so that what followed it is not lost.
async function askAgain(exchange, question) {
  await settle();
  const index = conversation.exchanges.indexOf(exchange);
  if (index < 0) return;
  if (index === conversation.exchanges.length - 1) return send(question, conversation.exchanges.pop());
  await open(newConversation(conversation.exchanges.slice(0, index)));
  send(question);
}

function send(question, replaced = null) {
  if (running) return;
  const stopping = new AbortController();
  const ended = takeTurn(question, replaced, stopping.signal).finally(() => {
    running = null;
    showActivity();
    save();
  });
  running = { stopping, ended };
  showActivity();
}

async function takeTurn(question, replaced, signal) {
  clearProblem();
  const history = [...conversation.exchanges];
  // Stored as stopped, which is what a reload makes it.
  const exchange = { question, reply: { id: newId(), text: "", remarks: ["stopped"], leftOut: 0 } };
  conversation.exchanges.push(exchange);
  views.get(replaced)?.hide(true);
  const view = addView(exchange);
  save();
  try {
    const instructions = byId("instructions").value;
    const turn = { history, question, instructions, speak: composer.wantsSpeech, voice: chosenVoice() };
    const done = await follow(turn, exchange.reply, view, signal);
    if (!done && !exchange.reply.text) return takeBack(exchange, replaced);
    if (done) exchange.reply.remarks = remarksOn(done);
    view.finish();
    views.get(replaced)?.remove();
    views.delete(replaced);
  } catch (error) {
    player.stop();
    takeBack(exchange, replaced);
    showProblem(error);
  }
}

// Returns `response.done`, or nothing if the user stopped the turn.
async function follow(turn, reply, view, signal) {
  player.stop();
  const play = turn.speak ? player.begin() : null;
  const showWhyNotBegun = () => view.reply.showWait(whyNotBegun());
  const stopWatching = () => statusEvents.removeEventListener("status", showWhyNotBegun);
  statusEvents.addEventListener("status", showWhyNotBegun);
  showWhyNotBegun();
  const saving = setInterval(() => reply.text && save(), SAVE_REPLY_MS);
  try {
    for await (const event of turnEvents(turn, signal)) {
      if (event.type === "response.done") return event;
      if (event.type === "history.trimmed") reply.leftOut = event.exchanges;
      else if (event.type === "session.queued") {
        stopWatching();
        view.reply.showWait(`queued.${event.state}`, event);
      } else if (event.type === "session.created") {
        stopWatching();
        view.reply.showWait("thinking");
      } else if (event.kind === "text") {
        reply.text += event.text;
        view.reply.addText(event.text);
      } else if (event.kind === "audio") {
        const samples = decodePcm(event.audio);
        view.reply.keepSpeech(samples);
        play(samples);
      }
    }
  } finally {
    stopWatching();
    clearInterval(saving);
  }
}

// The first in line is given an engine that is still loading, and hears nothing until it is ready.
function whyNotBegun() {
  const states = server.engines.map((engine) => engine.state);
  const loading = states.includes("starting") || states.includes("restarting");
  return loading && ["busy", "starting", "restarting"].includes(server.health) ? "loading" : "connecting";
}

function remarksOn(done) {
  const reasons = (done.warnings ?? []).map(({ reason }) => reason);
  const remarks = reasons.map((reason) => (hasText(`warning.${reason}`) ? `warning.${reason}` : "warning.other"));
  const atLimit = done.finish_reason === "length" && !reasons.includes("degenerate_output");
  return atLimit ? ["cutShort", ...remarks] : remarks;
}

function takeBack(exchange, replaced) {
  conversation.exchanges.pop();
  if (exchange.reply.text && !replaced) views.get(exchange).breakOff();
  else views.get(exchange).remove();
  views.delete(exchange);
  if (replaced) conversation.exchanges.push(replaced);
  views.get(replaced)?.hide(false);
  if (exchange.question !== replaced?.question) composer.restore(exchange.question);
}
