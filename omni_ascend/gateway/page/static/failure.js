// Something that the user must be told: a reason to translate, and the server's own words.

const PLACE = /(?:input\.)?messages\[\d+\]\.content\[(\d+)\]/g;
const ABOUT_FILES = [
  "audio_too_long",
  "context_exceeded",
  "document_too_large",
  "image_too_large",
  "invalid_media",
  "message_too_large",
  "too_large_to_send",
  "vision_unavailable",
];

export class Failure extends Error {
  // The files that it is about.
  names = [];

  constructor(reason, detail = "", values = {}) {
    super(detail);
    this.reason = reason;
    this.values = values;
  }

  // Whether a message's content is at fault, so that sending it again cannot help.
  get isAboutContent() {
    return ABOUT_FILES.includes(this.reason);
  }

  // The server names a part by its place in the request; the user knows it by its file name.
  naming(attachments) {
    if (!this.isAboutContent) return this;
    this.names = attachments.map(({ name }) => name);
    this.message = this.message.replace(PLACE, (found, part) => this.names[part] ?? found);
    return this;
  }
}
