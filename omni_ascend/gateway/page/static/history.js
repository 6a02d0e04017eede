// The conversation so far. The server keeps none of it, so each turn carries all that fits.

// Tokens to keep free, since the server cuts a reply short when the context is nearly full.
const REPLY_ROOM = 512;

export class History {
  #exchanges = [];
  #tokens = 0;

  get length() {
    return this.#exchanges.length;
  }

  // How many of the oldest exchanges to leave out at the first try.
  toSkip(context) {
    return this.#tokens + REPLY_ROOM > context ? this.skipMore(0) : 0;
  }

  // A quarter at a time, since each try waits for an engine again.
  skipMore(skipped) {
    return skipped + Math.ceil((this.length - skipped) / 4);
  }

  messages(skipped) {
    return this.#exchanges.slice(skipped).flatMap(({ content, answer }) => [
      { role: "user", content },
      { role: "assistant", content: answer },
    ]);
  }

  // Returns the exchanges that are now forgotten.
  add(exchange, skipped, usage) {
    this.#tokens = usage ? usage.prompt_tokens + usage.completion_tokens : 0;
    this.#exchanges.push(exchange);
    return this.#exchanges.splice(0, skipped);
  }
}
