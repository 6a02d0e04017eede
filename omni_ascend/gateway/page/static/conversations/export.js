// A conversation as one Markdown file, with its files as data URLs at the end.

import { encodeFile } from "../media/encoding.js";
import { words } from "../text/language.js";
import { element } from "../views/dom.js";
import { titleOf } from "./conversation.js";

const DOWNLOAD_MS = 60000;

export async function exportConversation(conversation) {
  const paragraphs = [];
  const addresses = [];
  const add = async (heading, { text, attachments = [] }) => {
    if (!text && !attachments.length) return;
    paragraphs.push(`## ${words(heading)}`);
    for (const { id, name, file } of attachments) {
      const mark = file.type.startsWith("image/") ? "!" : "";
      paragraphs.push(`${mark}[${name.replace(/[\\[\]<`*_]/g, "\\$&")}][${id}]`);
      addresses.push(`[${id}]: data:${file.type || "application/octet-stream"};base64,${await encodeFile(file)}`);
    }
    if (text) paragraphs.push(text);
  };
  for (const { question, reply } of conversation.exchanges) {
    await add("you", question);
    await add("model", reply);
  }
  await add("draft", conversation.draft);
  const file = new Blob([...paragraphs, ...addresses].flatMap((each) => [each, "\n\n"]), { type: "text/markdown" });
  const link = element("a");
  link.href = URL.createObjectURL(file);
  link.download = `${titleOf(conversation).replace(/\s+/g, " ")}.md`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_MS);
}
