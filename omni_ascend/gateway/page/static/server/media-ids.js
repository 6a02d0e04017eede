// Each file and long text has a name, by which later turns refer to it instead of sending it.

import { encodeFile } from "../media/encoding.js";

// A shorter text takes little more room than its name would.
const LEAST_NAMED_LENGTH = 64;

// Random, since browsers offer no digest to a page that came over plain HTTP.
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// A question or a reply as a message. A named part has its content only if `inFull(id)`.
export async function messageOf(role, { id, text, attachments = [] }, inFull) {
  const content = [];
  for (const { id, name, file } of attachments) {
    content.push({ type: "file", filename: name, media_id: id, data: inFull(id) ? await encodeFile(file) : undefined });
  }
  if (text.length >= LEAST_NAMED_LENGTH) content.push({ type: "text", media_id: id, text: inFull(id) ? text : undefined });
  else if (text || !content.length) content.push({ type: "text", text });
  return { role, content };
}
