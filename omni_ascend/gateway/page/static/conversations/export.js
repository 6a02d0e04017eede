// A conversation as one Markdown file, with its files as data URLs at the end.

import { encodeFile } from "../media/encoding.js";
import { words } from "../text/language.js";
import { element } from "../views/dom.js";
import { titleOf } from "./conversation.js";

const DOWNLOAD_MS = 60000;
// Blocks that plainly end: code with both fences, and a formula with both signs.
const CLOSED = /^( *)(`{3,}|~{3,})[^`\n]*\n(?:(?:\1(?! *\2).*)?\n)*?\1\2 *$|\$\$[^$`~<]+\$\$/gm;
// What may begin code, a formula or HTML, all of which run on until they are closed.
const OPENING = /```|~~~|\$\$|^ *<[!?a-z]/im;

export async function exportConversation(conversation) {
  const paragraphs = [];
  const addresses = new Map();
  const add = async (heading, { text, attachments = [], remarks = [] }) => {
    if (!text && !attachments.length) return;
    paragraphs.push(`## ${heading}`);
    for (const { id, name, file } of attachments) {
      const mark = file.type.startsWith("image/") ? "!" : "";
      paragraphs.push(`${mark}[${name.replace(/[\\[\]<`*_]/g, "\\$&")}][${id}]`);
      addresses.set(id, `[${id}]: data:${file.type || "application/octet-stream"};base64,${await encodeFile(file)}`);
    }
    if (text) paragraphs.push(contained(text));
    paragraphs.push(...remarks.map((remark) => `*${words(remark)}*`));
  };
  for (const { attempts } of conversation.exchanges) {
    for (const [index, { question, reply }] of attempts.entries()) {
      const which = attempts.length > 1 ? ` (${index + 1}/${attempts.length})` : "";
      await add(words("you") + which, question);
      await add(words("model") + which, reply);
    }
  }
  await add(words("draft"), conversation.draft);
  const file = new Blob([...paragraphs, ...addresses.values()].flatMap((each) => [each, "\n\n"]), { type: "text/markdown" });
  const link = element("a");
  link.href = URL.createObjectURL(file);
  link.download = `${titleOf(conversation).replace(/\s+/g, " ")}.md`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_MS);
}

// A text that may leave a block open is quoted, since the end of a quote closes all that is in it.
function contained(text) {
  const lines = text.replace(/\r\n?/g, "\n");
  return OPENING.test(lines.replace(CLOSED, "")) ? `> ${lines.replaceAll("\n", "\n> ")}` : text;
}
