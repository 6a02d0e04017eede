// Conversations in IndexedDB. Files lie apart, under [conversation, id], and are written once.

import { Failure } from "../failure.js";
import { newId } from "../server/media-ids.js";
import { VERSION, attachmentsOf, isBlank, matches, migrated, titleOf } from "./conversation.js";

const STORES = ["conversations", "files"];
// Two tabs may each change another of these without getting in each other's way.
const PARTS = ["title", "draft", "exchanges"];
let database;
// For each conversation that is stored: its parts as this tab last read or wrote them.
const known = new WeakMap();

// Has a message, with a conversation's id, when another tab has changed or deleted it.
export const otherTabs = new BroadcastChannel("omni-ascend");

const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const filesOf = (id) => IDBKeyRange.bound([id], [id, []]);
const withoutFiles = (value) => JSON.stringify(value, (key, inner) => (key === "file" ? undefined : inner));
const partsOf = (conversation) => Object.fromEntries(PARTS.map((part) => [part, withoutFiles(conversation[part])]));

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

// Newest first. One that a later release wrote has no title, and cannot be searched.
export async function listConversations(query) {
  const records = await transact("readonly", (conversations) => result(conversations.getAll()));
  records.sort((a, b) => b.updated - a.updated);
  return records.map(migrated).flatMap((record) => {
    const { id, updated, isCopy } = record;
    if (record.version > VERSION) return query ? [] : { id, updated, title: "" };
    return matches(record, query) ? { id, updated, isCopy, title: titleOf(record) } : [];
  });
}

export function loadConversation(id) {
  return transact("readonly", async (conversations, files) => {
    const record = await result(conversations.get(id));
    if (!record) return null;
    if (record.version > VERSION) throw new Failure("newer_conversation");
    const conversation = migrated(record);
    for (const attachment of attachmentsOf(conversation)) {
      attachment.file = await result(files.get([id, attachment.id]));
    }
    known.set(conversation, partsOf(conversation));
    return conversation;
  });
}

export const wasStored = (conversation) => Boolean(known.get(conversation));

// Takes over the turns of `stored`, a later state of it, unless it has unsaved ones of its own.
// Exchanges that are the same in both stay the same objects.
export function takeNewerTurns(conversation, stored) {
  const before = known.get(conversation);
  if (before?.exchanges !== withoutFiles(conversation.exchanges)) return;
  conversation.exchanges = stored.exchanges.map((theirs, index) => {
    const ours = conversation.exchanges[index];
    return withoutFiles(ours) === withoutFiles(theirs) ? ours : theirs;
  });
  before.exchanges = withoutFiles(conversation.exchanges);
}

export async function deleteConversation(id) {
  await transact("readwrite", (conversations, files) => {
    conversations.delete(id);
    files.delete(filesOf(id));
  });
  otherTabs.postMessage(id);
}

// Writes the parts that this tab has changed. If another tab has changed one of them too, both
// are kept: this one as a copy. One that another tab has deleted is not brought back.
export async function saveConversation(conversation) {
  let undo;
  try {
    await transact("readwrite", async (conversations, files) => {
      // Answered once earlier saves have ended, which may change what is read next.
      await result(conversations.count(conversation.id));
      const { id, isCopy } = conversation;
      const before = known.get(conversation);
      const [stored, storedKeys] = await Promise.all([result(conversations.get(id)), result(files.getAllKeys(filesOf(id)))]);
      if (before && !stored) throw new Failure("deleted_elsewhere");
      undo = () => known.set(Object.assign(conversation, { id, isCopy }), before);
      const joined = before && join(conversation, migrated(stored), before);
      if (before && !joined) Object.assign(conversation, { id: newId(), isCopy: true });
      const record = joined ?? { ...conversation, updated: Date.now() };
      const unwritten = new Map(attachmentsOf(record).map((each) => [each.id, each.file]));
      for (const key of joined ? storedKeys : []) if (!unwritten.delete(key[1])) files.delete(key);
      for (const [name, file] of unwritten) files.put(file, [record.id, name]);
      const isEmpty = !record.exchanges.length && isBlank(record.draft);
      if (isEmpty) conversations.delete(record.id);
      else conversations.put(JSON.parse(withoutFiles(record)));
      known.set(conversation, isEmpty ? undefined : partsOf(conversation));
    });
  } catch (error) {
    undo?.();
    throw error;
  }
  otherTabs.postMessage(conversation.id);
}

// `stored` with our changes since `before`, or nothing if they would replace another tab's words.
function join(conversation, stored, before) {
  if (stored.version > VERSION) return undefined;
  const [ours, theirs] = [conversation, stored].map(partsOf);
  for (const part of PARTS.filter((each) => ours[each] !== before[each])) {
    const mayGo = part === "title" || (part === "draft" && isBlank(stored.draft));
    if (!mayGo && theirs[part] !== before[part] && theirs[part] !== ours[part]) return undefined;
    stored[part] = conversation[part];
    if (part !== "title") stored.updated = Date.now();
  }
  return stored;
}
