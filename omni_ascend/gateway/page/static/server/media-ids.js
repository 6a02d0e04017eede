// Each medium and long text has a name, by which later turns refer to it instead of sending it.

// A shorter text takes little more room than its name would.
const LEAST_NAMED_LENGTH = 64;

// Random, since browsers offer no digest to a page that came over plain HTTP.
export function newMediaId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function textPart(text) {
  const part = { type: "text", text };
  return text.length < LEAST_NAMED_LENGTH ? part : { ...part, media_id: newMediaId() };
}

// Only the question, the answer before it and the `missing` parts keep their content.
export function byName(messages, missing = []) {
  const name = (holder) =>
    holder.media_id && !missing.includes(holder.media_id) ? { media_id: holder.media_id } : holder;
  const shorten = ({ type, ...rest }) =>
    rest.input_audio ? { type, input_audio: name(rest.input_audio) } : { type, ...name(rest) };
  const earlier = messages.slice(0, -2).map(({ role, content }) => ({ role, content: content.map(shorten) }));
  return [...earlier, ...messages.slice(-2)];
}
