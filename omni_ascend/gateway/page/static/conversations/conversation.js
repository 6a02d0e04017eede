// A conversation as it is stored, and the messages that it gives the model.
//
// {version, id, revision, updated, draft: question, exchanges: [{question, reply}]}
//   question: {id, text, attachments: [{id, name, file}]}
//   reply:    {id, text, remarks: [key of a text], leftOut: number of exchanges}
// The ids inside are the server's `media_id`, so a changed text needs a new one.

import { newId } from "../server/media-ids.js";

export const VERSION = 1;
const TITLE_LENGTH = 60;
// For the JSON around the whole request, and around each part.
const ENVELOPE_BYTES = 1024;
const PART_BYTES = 128;

export function newConversation(exchanges = []) {
  return { version: VERSION, id: newId(), revision: 0, updated: Date.now(), draft: newQuestion(), exchanges };
}

export function newQuestion(text = "", attachments = []) {
  return { id: newId(), text, attachments };
}

export function questionsOf({ exchanges, draft }) {
  return [...exchanges.map(({ question }) => question), draft];
}

// Empty only if there is nothing to keep.
export function titleOf(conversation) {
  const [{ text, attachments }] = questionsOf(conversation);
  const title = text.trim() || attachments.map(({ name }) => name).join(", ");
  return [...title.slice(0, 2 * TITLE_LENGTH)].slice(0, TITLE_LENGTH).join("");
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
