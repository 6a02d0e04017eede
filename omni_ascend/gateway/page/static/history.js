// The conversation so far. Each turn carries it, and the server says how much of it fits.

// For the rest of the request.
const ENVELOPE_BYTES = 1024;

export class History {
  #exchanges = [];

  // The messages up to `content`, and how many of the oldest exchanges are not among them: the
  // server cannot shorten a request that is too large for it to read.
  upTo(content, maxBytes) {
    const size = (messages) => new Blob([JSON.stringify(messages)]).size;
    const messages = [{ role: "user", content }];
    let bytes = ENVELOPE_BYTES + size(messages);
    let skipped = this.#exchanges.length;
    for (; skipped; skipped--) {
      const earlier = this.#exchanges[skipped - 1];
      const pair = [
        { role: "user", content: earlier.content },
        { role: "assistant", content: earlier.answer },
      ];
      bytes += size(pair);
      if (bytes > maxBytes) break;
      messages.unshift(...pair);
    }
    return { messages, skipped };
  }

  // Returns the exchanges that are now forgotten.
  add(exchange, skipped) {
    this.#exchanges.push(exchange);
    return this.#exchanges.splice(0, skipped);
  }
}
