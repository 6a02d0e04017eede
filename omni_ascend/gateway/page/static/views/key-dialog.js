// The API key: whose is in use, why another is needed, and the dialog that takes it.

import { checkKey, hasKey, setKey } from "../server/http.js";
import { isAnswering, refreshStatus, server, statusEvents } from "../server/status.js";
import { thisTab } from "../storage.js";
import { write } from "../text/language.js";
import { byId, isComposing } from "./dom.js";
import { clearProblem } from "./problem.js";

const REFUSALS = { invalid_api_key: "keyWrong", read_only_key: "keyReadOnly" };
const [dialog, field, wrong] = ["key-dialog", "key", "key-wrong"].map(byId);

export function startKeyDialog() {
  statusEvents.addEventListener("status", showKey);
  // Only as the page opens, and never under the fingers of someone who is writing.
  const askAtOnce = () => server.health === "locked" && !document.activeElement.value && ask();
  statusEvents.addEventListener("status", askAtOnce, { once: true });
  byId("change-key").onclick = byId("enter-key").onclick = ask;
  byId("key-cancel").onclick = () => dialog.close();
  dialog.onkeydown = (event) => {
    if (event.key !== "Escape" || isComposing(event)) return;
    event.stopPropagation();
    dialog.close();
  };
  field.oninput = () => (wrong.hidden = true);
  byId("key-form").onsubmit = (event) => {
    event.preventDefault();
    tryKey(field.value.trim());
  };
}

// Not modal, so that the language can be changed and stored conversations read meanwhile.
function ask() {
  field.value = "";
  wrong.hidden = true;
  dialog.show();
  field.focus();
}

async function tryKey(key) {
  try {
    await checkKey(key);
  } catch (error) {
    write(wrong, REFUSALS[error.reason] ?? `problem.${error.reason}`).hidden = false;
    return field.select();
  }
  setKey(key);
  field.value = "";
  clearProblem();
  dialog.close();
  refreshStatus();
}

function showKey() {
  // Kept, since the server no longer names a key that it has revoked.
  if (isAnswering()) thisTab.set("key-name", server.key ?? "");
  const name = thisTab.get("key-name");
  const locked = server.health === "locked";
  const why = !hasKey() ? "keyTitle" : name ? "namedKeyRefused" : "keyRefused";
  byId("locked").hidden = !locked;
  write(byId("locked-why"), why, { name });
  write(byId("key-title"), locked ? why : "changeKey", { name });
  byId("key-in-use").hidden = !hasKey();
  write(byId("key-name"), name ? "namedKey" : "unnamedKey", { name });
}
