// Requests to the server, with the key. Addresses are relative, so a proxy may add a prefix.

import { Failure } from "../failure.js";
import { thisTab } from "../storage.js";

const PATIENCE_MS = 20000;

// Fires "needed" when the server turns the key down.
export const keyEvents = new EventTarget();

export function setKey(key) {
  thisTab.set("key", key);
}

// The key's UTF-8 bytes, one to a character, as headers and base64 need them.
export function keyBytes(key = thisTab.get("key") ?? "") {
  return String.fromCharCode(...new TextEncoder().encode(key));
}

export function get(path, key = keyBytes()) {
  return request(path, key, { signal: AbortSignal.timeout(PATIENCE_MS) });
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
  if (response.status === 401) keyEvents.dispatchEvent(new Event("needed"));
  throw new Failure(body?.error?.code ?? "unreachable", body?.error?.message);
}
