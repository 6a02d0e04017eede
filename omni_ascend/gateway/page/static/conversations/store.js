// Conversations in IndexedDB. Files lie apart, under [conversation, id], and are written once.

import { Failure } from "../failure.js";
import { newId } from "../server/media-ids.js";
import { VERSION, questionsOf, titleOf } from "./conversation.js";

const STORES = ["conversations", "files"];
let database;

const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const filesOf = (id) => IDBKeyRange.bound([id], [id, []]);
const attachmentsOf = (conversation) => questionsOf(conversation).flatMap((each) => each.attachments);

function open() {
  const request = indexedDB.open("omni-ascend", 1);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("conversations", { keyPath: "id" });
    request.result.createObjectStore("files");
  };
  return result(request);
}

async function transact(mode, work) {
  try {
    const transaction = (await (database ??= open())).transaction(STORES, mode);
    const ended = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    const [found] = await Promise.all([work(...STORES.map((name) => transaction.objectStore(name))), ended]);
    return found;
  } catch (error) {
    throw error instanceof Failure ? error : new Failure("not_stored", error?.message);
  }
}

// Newest first. One that a later release wrote has no title.
export async function listConversations() {
  const records = await transact("readonly", (conversations) => result(conversations.getAll()));
  records.sort((a, b) => b.updated - a.updated);
  return records.map((record) => ({ id: record.id, title: record.version > VERSION ? "" : titleOf(record) }));
}

export function loadConversation(id) {
  return transact("readonly", async (conversations, files) => {
    const conversation = await result(conversations.get(id));
    if (!conversation) return null;
    if (conversation.version > VERSION) throw new Failure("newer_conversation");
    for (const attachment of attachmentsOf(conversation)) {
      attachment.file = await result(files.get([id, attachment.id]));
    }
    return conversation;
  });
}

export function deleteConversation(id) {
  return transact("readwrite", (conversations, files) => {
    conversations.delete(id);
    files.delete(filesOf(id));
  });
}

// If another tab has changed it meanwhile, both are kept: this one under a new id.
export function saveConversation(conversation) {
  return transact("readwrite", async (conversations, files) => {
    const [stored, storedKeys] = await Promise.all([
      result(conversations.get(conversation.id)),
      result(files.getAllKeys(filesOf(conversation.id))),
    ]);
    // Ours is the higher after a write that failed.
    const changed = stored && (stored.version > VERSION || stored.revision > conversation.revision);
    if (changed) conversation.id = newId();
    const { id } = conversation;
    const unwritten = new Map(attachmentsOf(conversation).map((each) => [each.id, each.file]));
    for (const key of changed ? [] : storedKeys) if (!unwritten.delete(key[1])) files.delete(key);
    for (const [name, file] of unwritten) files.put(file, [id, name]);
    conversation.revision++;
    conversation.updated = Date.now();
    const record = JSON.stringify(conversation, (key, value) => (key === "file" ? undefined : value));
    if (conversation.exchanges.length || titleOf(conversation)) conversations.put(JSON.parse(record));
    else conversations.delete(id);
  });
}
