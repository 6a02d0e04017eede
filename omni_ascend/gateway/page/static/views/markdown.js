// A growing text as Markdown. The server parses it, and elements are built from its tree.

import { post } from "../server/http.js";
import { statusEvents } from "../server/status.js";
import { copyButton } from "./copy-button.js";
import { element } from "./dom.js";

const MATHML = "http://www.w3.org/1998/Math/MathML";
const PAUSE_MS = 100;
const PATIENCE_MS = 10000;
// The last block may yet turn out to belong to the one before it, as "2" does before "2. Next".
const OPEN_BLOCKS = 2;

export class MarkdownView {
  element = element("div", "text");
  // Resolves once the text so far is on screen.
  drawn = Promise.resolve();
  #text = "";
  #waiting = false;
  #lastDrawn = -Infinity;
  // What further text cannot change, and is not parsed again.
  #settled = { lines: 0, blocks: 0 };

  show(text) {
    this.#text = text;
    if (this.#waiting) return;
    this.#waiting = true;
    this.drawn = this.drawn.then(() => this.#draw());
  }

  async #draw() {
    const pause = this.#lastDrawn + PAUSE_MS - performance.now();
    if (pause > 0) await new Promise((resolve) => setTimeout(resolve, pause));
    this.#waiting = false;
    const settled = this.#settled;
    const text = this.#text.split(/\r\n?|\n/).slice(settled.lines).join("\n");
    try {
      const { blocks } = await post("page/markdown", { text }, AbortSignal.timeout(PATIENCE_MS));
      update(this.element, blocks, settled.blocks);
      const closed = blocks.length - OPEN_BLOCKS;
      if (closed > 0) this.#settled = { lines: settled.lines + blocks[closed].line, blocks: settled.blocks + closed };
    } catch {
      update(this.element, [{ tag: "div", children: [text.trim()] }], settled.blocks);
      statusEvents.addEventListener("back", this.#drawAgain, { once: true });
    }
    this.#lastDrawn = performance.now();
  }

  #drawAgain = () => this.show(this.#text);
}

// Changes as little as it can, because a selection lasts only as long as its nodes.
function update(parent, nodes, first = 0) {
  nodes.forEach((node, index) => {
    const isText = typeof node === "string";
    let shown = parent.childNodes[first + index];
    if (!shown || shown.markdownTag !== (isText ? "" : node.tag)) {
      const made = isText ? document.createTextNode("") : build(node);
      made.markdownTag = isText ? "" : node.tag;
      if (shown) shown.replaceWith(made);
      else parent.append(made);
      shown = made;
    }
    if (isText) updateText(shown, node);
    else updateElement(["pre", "table"].includes(node.tag) ? shown.lastChild : shown, node);
  });
  while (parent.childNodes.length > first + nodes.length) parent.lastChild.remove();
}

function updateText(shown, text) {
  const old = shown.data;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same++;
  if (old !== text) shown.replaceData(same, old.length - same, text.slice(same));
}

function updateElement(shown, { tag, href, start = 1, align = "", mathml, children }) {
  if (mathml) {
    for (const name of shown.getAttributeNames()) if (!(name in mathml)) shown.removeAttribute(name);
    for (const [name, value] of Object.entries(mathml)) shown.setAttribute(name, value);
  } else if (tag === "a") Object.assign(shown, { href, title: href, target: "_blank", rel: "noopener noreferrer" });
  else if (tag === "ol") shown.start = start;
  else if (tag === "th" || tag === "td") shown.style.textAlign = align;
  update(shown, children);
}

function build({ tag, mathml }) {
  if (mathml) return document.createElementNS(MATHML, tag);
  if (tag === "table") return element("div", "table", element("table"));
  if (tag !== "pre") return element(tag);
  const code = element("pre");
  return element("div", "code", copyButton(() => code.textContent), code);
}
