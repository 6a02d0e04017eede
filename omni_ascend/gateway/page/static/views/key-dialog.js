// Asks for the API key whenever the server does.

import { get, keyBytes, keyEvents, setKey } from "../server/http.js";
import { refreshStatus } from "../server/status.js";
import { byId } from "./dom.js";
import { clearProblem, showProblem } from "./problem.js";

export function startKeyDialog() {
  const [dialog, field, wrong] = ["key-dialog", "key", "key-wrong"].map(byId);
  keyEvents.addEventListener("needed", () => dialog.open || dialog.showModal());
  dialog.oncancel = (event) => event.preventDefault();
  field.oninput = () => (wrong.hidden = true);
  byId("key-form").onsubmit = async (event) => {
    event.preventDefault();
    const key = field.value.trim();
    try {
      await get("status", keyBytes(key));
      setKey(key);
      field.value = "";
      clearProblem();
    } catch (error) {
      if (error.reason === "invalid_api_key") {
        wrong.hidden = false;
        return field.select();
      }
      showProblem(error);
    }
    dialog.close();
    refreshStatus();
  };
}
