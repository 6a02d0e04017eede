// Requests to the server, with the key. Addresses are relative, so a proxy may add a prefix.

import { Failure } from "../failure.js";
import { thisTab } from "../storage.js";

const PATIENCE_MS = 20000;

export const hasKey = () => Boolean(thisTab.get("key"));

export function setKey(key) {
  thisTab.set("key", key);
}

// The key's UTF-8 bytes, one to a character, as headers and base64 need them.
export function keyBytes(key = thisTab.get("key") ?? "") {
  return String.fromCharCode(...new TextEncoder().encode(key));
}

// Fails unless the key may chat. The status would not tell: a read-only key may read that.
export function checkKey(key) {
  const options = { method: "POST", body: JSON.stringify({ text: "" }), signal: AbortSignal.timeout(PATIENCE_MS) };
  return request("page/markdown", keyBytes(key), options);
}

export function get(path) {
  return request(path, keyBytes(), { signal: AbortSignal.timeout(PATIENCE_MS) });
}

export function post(path, body, signal) {
  return request(path, keyBytes(), { method: "POST", body: JSON.stringify(body), signal });
}

async function request(path, key, options) {
  let response;
  try {
    const headers = key ? { Authorization: `Bearer ${key}` } : {};
    response = await fetch(path, { headers, ...options });
  } catch {
    throw new Failure("unreachable");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Failure(body?.error?.code ?? "unreachable", body?.error?.message);
}
