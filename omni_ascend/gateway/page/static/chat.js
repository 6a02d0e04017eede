// The open conversation: sending, retrying and editing its turns, and keeping it stored.

import { receiveAnswer } from "./answer.js";
import { chosenOf, historyOf, isBroken, isWhole, newConversation, newQuestion } from "./conversations/conversation.js";
import {
  deleteConversation,
  loadConversation,
  otherTabs,
  saveConversation,
  takeNewerTurns,
  wasStored,
} from "./conversations/store.js";
import { Failure } from "./failure.js";
import { player } from "./media/player.js";
import { newId } from "./server/media-ids.js";
import { thisTab } from "./storage.js";
import { words } from "./text/language.js";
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
let saveFailed = false;

export async function startChat() {
  composer = new Composer({ onSend: send, onStop: stopChat, onChange: keepDraft });
  list = new ConversationList({ onOpen: (id) => mayLeave() && reopen(id), onRename: rename, onDelete: remove });
  player.addEventListener("change", showActivity);
  addEventListener("beforeunload", (event) => {
    if (saveFailed || isEditing() || document.body.matches(".recording, .calling")) event.preventDefault();
    // Firefox closes the socket while the page still runs, which would count as a broken reply.
    else stopChat();
  });
  otherTabs.onmessage = ({ data: id }) => (id === conversation.id ? catchUp() : list.refresh(conversation.id));
  // A tab in the background may have been frozen, and then heard nothing.
  addEventListener("focus", catchUp);
  byId("new-chat").onclick = () => mayLeave() && open(newConversation());
  const id = thisTab.get("conversation");
  await (id ? reopen(id) : open(conversation));
}

export function stopChat() {
  composer.cancelSending();
  running?.stopping.abort();
  player.stop();
}

const isEditing = () => [...views.values()].some((view) => view.hasUnsentEdit);
const mayLeave = () => !isEditing() || confirm(words("confirmDropEdit"));

// Whatever is under way ends in the conversation where it began.
async function settle() {
  stopChat();
  await running?.ended;
  await composer.finishRecording();
}

async function open(next) {
  await settle();
  conversation = next;
  saveFailed = false;
  thisTab.set("conversation", next.id);
  clearProblem();
  clearTranscript();
  views.clear();
  showExchanges();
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

async function rename(id, title) {
  const named = id === conversation.id ? conversation : await loadConversation(id);
  if (named) await saveConversation(Object.assign(named, { title }));
  list.refresh(conversation.id);
}

async function remove(id) {
  if (id === conversation.id) await open(newConversation());
  await deleteConversation(id).catch(showProblem);
  list.refresh(conversation.id);
}

async function save() {
  const saved = conversation;
  try {
    await saveConversation(saved);
    saveFailed = false;
    clearProblem("not_stored");
    thisTab.set("conversation", conversation.id);
    list.refresh(conversation.id);
  } catch (error) {
    if (error.reason === "deleted_elsewhere") return leaveDeleted(saved);
    saveFailed = true;
    showProblem(error, { once: true });
  }
}

// Shows what another tab has done to the open conversation.
async function catchUp() {
  const { id } = conversation;
  list.refresh(id);
  if (!wasStored(conversation)) return;
  const stored = await loadConversation(id).catch(() => undefined);
  if (id !== conversation.id) return;
  if (stored === null) leaveDeleted(conversation);
  else if (stored && !running && !isEditing()) {
    takeNewerTurns(conversation, stored);
    showExchanges();
  }
}

// What is being written here was not the other tab's to delete, and moves to a new conversation.
function leaveDeleted(deleted) {
  if (deleted !== conversation || !wasStored(deleted)) return;
  stopChat();
  conversation = newConversation({ draft: deleted.draft });
  showExchanges();
  if (deleted.exchanges.length) showProblem(new Failure("deleted_elsewhere"));
  save();
}

function keepDraft(draft) {
  conversation.draft = draft;
  save();
}

// Brings the screen into line with the conversation, and leaves alone what has not changed.
function showExchanges() {
  const { exchanges } = conversation;
  const changed = [...views.keys()].findIndex((exchange, index) => exchange !== exchanges[index]);
  for (const exchange of changed < 0 ? [] : [...views.keys()].slice(changed)) {
    const view = views.get(exchange);
    if (view.hasUnsentEdit) composer.restore(view.edit);
    view.remove();
    views.delete(exchange);
  }
  for (const exchange of exchanges) if (!views.has(exchange)) addView(exchange).showChosen();
  showActivity();
}

function addView(exchange) {
  const view = new ExchangeView(exchange, {
    onEdit: (question) => askAgain(exchange, question),
    onRetry: ({ question }) => askAgain(exchange, question),
    onContinue: ({ reply }) => {
      const ending = [...reply.text.trim()].slice(-QUOTED_ENDING).join("");
      send(newQuestion(words("continuePrompt", { ending })));
    },
    onChoose: (chosen) => {
      exchange.chosen = chosen;
      view.showChosen();
      showActivity();
      save();
    },
  });
  views.set(exchange, view);
  return view;
}

function showActivity() {
  composer.showActivity({ answering: Boolean(running), playing: player.playing });
  document.body.classList.toggle("answering", Boolean(running));
  const { exchanges } = conversation;
  const history = historyOf(exchanges);
  const heard = new Set(history.slice(history.at(-1)?.reply.leftOut));
  for (const [exchange, view] of views) {
    const last = exchange === exchanges.at(-1);
    view.showPlace({ last, leftOut: !last && !heard.has(chosenOf(exchange)) });
  }
}

// An earlier question is changed in a copy, so that what followed it is not lost.
async function askAgain(exchange, question) {
  const asked = chosenOf(exchange).question;
  await settle();
  // If it had no reply, or a broken one, it is back in the input.
  composer.withdraw(asked);
  const index = conversation.exchanges.indexOf(exchange);
  if (index < 0) return send(question);
  if (index === conversation.exchanges.length - 1) return send(question, exchange);
  if (!mayLeave()) return composer.restore(question);
  const exchanges = structuredClone(conversation.exchanges.slice(0, index));
  await open(newConversation({ title: conversation.title, isCopy: true, exchanges }));
  send(question);
}

// As a new exchange, or as another attempt at the last.
function send(question, exchange = { attempts: [], chosen: 0 }) {
  if (running) return;
  const stopping = new AbortController();
  const ended = takeTurn(question, exchange, stopping.signal).finally(() => {
    running = null;
    showExchanges();
    save();
  });
  running = { stopping, ended };
  showActivity();
}

// At every moment the conversation is what a reload should find: the new reply counts as
// stopped, and a whole one from before stays chosen until the new one is whole too.
async function takeTurn(question, exchange, signal) {
  clearProblem();
  const { exchanges } = conversation;
  const { attempts, chosen } = exchange;
  const earlier = chosenOf(exchange);
  const history = historyOf(exchanges.filter((other) => other !== exchange));
  const reply = { id: newId(), text: "", remarks: ["stopped"], leftOut: 0 };
  const attempt = { question, reply };
  const keep = () => {
    if (!attempts.includes(attempt)) attempts.push(attempt);
    if (isWhole(attempt) || !earlier || !isWhole(earlier)) exchange.chosen = attempts.length - 1;
  };
  const isRetry = question === earlier?.question;
  if (!isRetry) keep();
  if (!earlier) exchanges.push(exchange);
  const view = views.get(exchange) ?? addView(exchange);
  view.showArriving(attempt);
  save();
  const saving = setInterval(() => reply.text && save(), SAVE_REPLY_MS);
  try {
    const instructions = byId("instructions").value;
    const turn = { history, question, instructions, speak: composer.wantsSpeech, voice: chosenVoice() };
    if (await receiveAnswer(turn, reply, view.reply, signal, keep)) keep();
  } catch (error) {
    reply.remarks = ["broken"];
    if (earlier && !isBroken(earlier)) exchange.chosen = chosen;
    player.stop();
    showProblem(error);
  }
  clearInterval(saving);
  const unanswered = !reply.text && !isWhole(attempt);
  if (unanswered) {
    Object.assign(exchange, { chosen, attempts: attempts.filter((other) => other !== attempt) });
    if (!earlier) exchanges.pop();
  }
  if (earlier || !unanswered) view.showChosen();
  if (!isRetry && (unanswered || (isBroken(attempt) && !earlier))) composer.restore(question);
}
