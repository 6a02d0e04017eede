// A conversation as it is stored, and the messages that it gives the model.
//
// {version, id, updated, title: the user's or "", isCopy, draft: {text, attachments}, exchanges}
//   exchange: {attempts: [{question, reply}], chosen: index}. Retry and Edit add an attempt.
//   question: {id, text, attachments: [{id, name, file}]}
//   reply:    {id, text, remarks: [key of a text], leftOut: number of exchanges}
// The ids inside are the server's `media_id`, so a changed text needs a new one.

import { newId } from "../server/media-ids.js";

export const VERSION = 2;
const TITLE_LENGTH = 60;
// For the JSON around the whole request, and around each part.
const ENVELOPE_BYTES = 1024;
const PART_BYTES = 128;

export function newConversation(fields = {}) {
  const draft = { text: "", attachments: [] };
  return { version: VERSION, id: newId(), updated: Date.now(), title: "", isCopy: false, draft, exchanges: [], ...fields };
}

export function newQuestion(text = "", attachments = []) {
  return { id: newId(), text, attachments };
}

// Version 1 had one attempt for each exchange, and could give two texts of a reply the same id.
export function migrated(record) {
  if (record.version !== 1) return record;
  const exchanges = record.exchanges.map(({ question, reply }) => ({
    attempts: [{ question, reply: { ...reply, id: `${reply.id}${reply.text.length}` } }],
    chosen: 0,
  }));
  const { id, updated, draft } = record;
  return newConversation({ id, updated, exchanges, draft: { text: draft.text, attachments: draft.attachments } });
}

export const chosenOf = (exchange) => exchange.attempts[exchange.chosen];
export const isBroken = ({ reply }) => reply.remarks.includes("broken");
export const isWhole = (attempt) => !isBroken(attempt) && !attempt.reply.remarks.includes("stopped");
export const isBlank = ({ text, attachments }) => !text.trim() && !attachments.length;

// The questions and replies that the model is given.
export function historyOf(exchanges) {
  return exchanges.map(chosenOf).filter((attempt) => !isBroken(attempt));
}

// Every question and reply of every attempt, and the draft.
function messagesOf({ exchanges, draft }) {
  return [...exchanges.flatMap(({ attempts }) => attempts).flatMap(({ question, reply }) => [question, reply]), draft];
}

export function attachmentsOf(conversation) {
  return messagesOf(conversation).flatMap(({ attachments = [] }) => attachments);
}

// Without a name from the user, its first words: of a spoken question, those of the reply.
export function titleOf(conversation) {
  const said = conversation.exchanges.map(chosenOf).flatMap(({ question, reply }) => [
    question.text,
    reply.text.replace(/^#+ |\*\*/gm, ""),
  ]);
  const names = attachmentsOf(conversation).map(({ name }) => name);
  const title = [conversation.title, ...said, conversation.draft.text].find((text) => text.trim()) ?? names.join(", ");
  return [...title.trim().slice(0, 2 * TITLE_LENGTH)].slice(0, TITLE_LENGTH).join("");
}

// Whether each word of the query is somewhere in its title, texts or file names.
export function matches(conversation, query) {
  const wanted = query.toLowerCase().match(/\S+/g);
  if (!wanted) return true;
  const texts = messagesOf(conversation).map(({ text }) => text);
  const names = attachmentsOf(conversation).map(({ name }) => name);
  const all = [conversation.title, ...texts, ...names].join("\n").toLowerCase();
  return wanted.every((word) => all.includes(word));
}

// What a request takes that holds these questions or replies in full.
export function requestBytes(...messages) {
  const texts = new Blob(messages.map(({ text }) => JSON.stringify(text))).size;
  const files = messages.flatMap(({ attachments = [] }) => attachments);
  const base64 = files.reduce((sum, { file }) => sum + Math.ceil(file.size / 3) * 4, 0);
  return ENVELOPE_BYTES + texts + base64 + PART_BYTES * (messages.length + files.length);
}

// The server says how much history fits the model, but cannot shorten a request that is too large
// for it to read. This is how many of the oldest exchanges must stay behind for that.
export function tooManyToSend(exchanges, question, maxBytes) {
  let bytes = requestBytes(question);
  const last = exchanges.findLastIndex((earlier) => {
    bytes += requestBytes(earlier.question, earlier.reply) - ENVELOPE_BYTES;
    return bytes > maxBytes;
  });
  return last + 1;
}
