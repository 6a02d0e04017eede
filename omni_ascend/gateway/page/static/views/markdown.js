// The little Markdown that replies lean on: code, bold and headings. No links, pictures or HTML.

import { element } from "./dom.js";

const FENCED = /^ *```[^\n`]*\n([^]*?)(?:\n *``` *(?:\n+|(?![^]))|(?![^]))/m;
const MARKED = /`([^`\n]+)`|\*\*(?=\S)([^*\n]+)\*\*|^#{1,6} +(.+)$/gm;

export function render(text) {
  return text
    .split(FENCED)
    .flatMap((piece, index) => (index % 2 ? [element("pre", "", piece)] : renderLines(piece)));
}

function renderLines(text) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(MARKED)) {
    const [whole, code, bold, heading] = match;
    const node = code ? element("code", "", code) : element("strong", "", ...renderLines(bold ?? heading));
    nodes.push(text.slice(end, match.index), node);
    end = match.index + whole.length;
  }
  return [...nodes, text.slice(end)];
}
