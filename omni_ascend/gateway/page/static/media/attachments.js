// A user's file as a part of a message. The server says what it is, and whether it can be used.

import { newQuestion, requestBytes } from "../conversations/conversation.js";
import { Failure } from "../failure.js";
import { post } from "../server/http.js";
import { messageOf, newId } from "../server/media-ids.js";
import { maxMessageBytes, server } from "../server/status.js";

export function newAttachment(file) {
  return { id: newId(), name: file.name, file };
}

// Uploads it, and returns why it is refused, if it is.
export async function refusalOf(attachment, signal) {
  const { name, file } = attachment;
  const alone = newQuestion("", [attachment]);
  if (!file.size) return new Failure("file_empty", "", { name });
  if (requestBytes(alone) > maxMessageBytes()) {
    return new Failure("file_too_large", "", { name, limit: server.max_message_mb * 0.75 });
  }
  try {
    // A copy, which stays readable when the original is moved or changed.
    attachment.file = new Blob([await file.arrayBuffer()], { type: file.type });
  } catch (error) {
    return new Failure("file_unreadable", error.message, { name });
  }
  try {
    const messages = [await messageOf("user", alone, () => true)];
    await post("v1/prompt", { messages, fit_history: true }, signal);
  } catch (error) {
    // After any other failure, the file goes with its message.
    if (error.isAboutContent) return error.naming([attachment]);
  }
}
