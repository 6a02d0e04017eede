// The files of the message being written. Each is shown to the server as soon as it is added.

import { newAttachment, refusalOf } from "../media/attachments.js";
import { label } from "../text/language.js";
import { byId, element, icon } from "./dom.js";
import { discardPreviews, preview } from "./preview.js";
import { clearProblemsThat, showProblem } from "./problem.js";

export class Tray {
  // Each is {attachment, chip, upload, refusal}.
  #entries = [];
  #checking = Promise.resolve();
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get isEmpty() {
    return !this.#entries.length;
  }

  // Those that are not refused.
  get attachments() {
    return this.#entries.filter(({ refusal }) => !refusal).map(({ attachment }) => attachment);
  }

  // Resolves, once every file has been judged, to whether all can be sent. Says why not.
  async isSendable() {
    for (let awaited; awaited !== this.#checking; ) await (awaited = this.#checking);
    const refusals = this.#entries.map(({ refusal }) => refusal).filter(Boolean);
    for (const refusal of refusals) showProblem(refusal);
    return !refusals.length;
  }

  addFiles(files) {
    for (const file of files) {
      const entry = this.#add(newAttachment(file));
      entry.chip.ariaBusy = "true";
      this.#checking = this.#checking.then(() => this.#check(entry));
    }
    this.#onChange();
  }

  putBack(attachments) {
    const later = this.#entries;
    this.#entries = [];
    for (const attachment of attachments) this.#add(attachment);
    this.#entries.push(...later);
    byId("tray").append(...later.map(({ chip }) => chip));
  }

  clear() {
    for (const entry of this.#entries) this.#remove(entry);
  }

  async #check(entry) {
    const { signal } = entry.upload;
    if (!signal.aborted) entry.refusal = await refusalOf(entry.attachment, signal);
    entry.chip.ariaBusy = "false";
    if (signal.aborted || !entry.refusal) return;
    entry.chip.classList.add("refused");
    showProblem(entry.refusal);
    this.#onChange();
  }

  #add(attachment) {
    const remove = label(element("button", "", icon("close")), "remove", { name: attachment.name });
    const entry = { attachment, chip: element("div", "chip", preview(attachment), remove), upload: new AbortController() };
    remove.onclick = () => {
      this.#remove(entry);
      clearProblemsThat((error) => error.names?.length > 1 && error.names.includes(attachment.name));
      this.#onChange();
    };
    this.#entries.push(entry);
    byId("tray").append(entry.chip);
    return entry;
  }

  #remove(entry) {
    this.#entries = this.#entries.filter((other) => other !== entry);
    entry.upload.abort();
    clearProblemsThat((error) => error === entry.refusal);
    discardPreviews(entry.chip);
    entry.chip.remove();
  }
}
