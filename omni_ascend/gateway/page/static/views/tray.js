// The files of the message being written. Each is shown to the server as soon as it is added.

import { newAttachment, refusalOf } from "../media/attachments.js";
import { byId } from "./dom.js";
import { discardPreviews, removablePreview } from "./preview.js";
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

  // Resolves, once the files that are here now have been judged, to their attachments. To nothing
  // if one was removed meanwhile, or is refused, which it then says.
  async whenJudged() {
    const entries = [...this.#entries];
    await this.#checking;
    const kept = entries.filter((entry) => this.#entries.includes(entry));
    const refusals = kept.map(({ refusal }) => refusal).filter(Boolean);
    for (const refusal of refusals) showProblem(refusal);
    return refusals.length || kept.length < entries.length ? null : kept.map(({ attachment }) => attachment);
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

  // All of them, or these.
  clear(attachments) {
    for (const entry of this.#entries) if (attachments?.includes(entry.attachment) ?? true) this.#remove(entry);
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
    const chip = removablePreview(attachment, () => {
      this.#remove(entry);
      clearProblemsThat((error) => error.names?.length > 1 && error.names.includes(attachment.name));
      this.#onChange();
    });
    const entry = { attachment, chip, upload: new AbortController() };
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
