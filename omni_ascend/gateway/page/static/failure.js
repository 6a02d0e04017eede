// Something that the user must be told: a reason to translate, and the server's own words.

export class Failure extends Error {
  constructor(reason, detail = "", values = {}) {
    super(detail);
    this.reason = reason;
    this.values = values;
  }
}
