// The stored conversations, to find, open, rename, export or delete.

import { exportConversation } from "../conversations/export.js";
import { listConversations, loadConversation } from "../conversations/store.js";
import { label, translated, words } from "../text/language.js";
import { byId, element, icon } from "./dom.js";
import { startDrawer } from "./drawer.js";
import { showProblem } from "./problem.js";

export class ConversationList {
  #actions;
  #openId;
  #shown = "";
  #putAway = startDrawer(byId("chats"), [byId("show-chats")], "(min-width: 1200px)");

  constructor(actions) {
    this.#actions = actions;
    byId("search").oninput = () => this.refresh(this.#openId);
  }

  async refresh(openId) {
    this.#openId = openId;
    const query = byId("search").value.trim();
    // A failure to store is shown where something is saved.
    const found = await listConversations(query).catch(() => []);
    const entries = found.map((entry) => ({ ...entry, updated: toTheMinute(entry.updated) }));
    const text = JSON.stringify(entries);
    // Redrawing would lose a press that has begun on a row.
    if (text !== this.#shown) byId("chat-list").replaceChildren(...entries.map((entry) => this.#row(entry)));
    this.#shown = text;
    byId("not-found").hidden = !query || entries.length > 0;
    byId("chat-list").querySelectorAll(".title").forEach((title, index) => {
      title.ariaCurrent = entries[index].id === this.#openId;
    });
  }

  #row({ id, title, updated, isCopy }) {
    const open = element("button", "title", title ? element("span", "", title) : translated("span", "newerChat"));
    const [rename, save, remove] = [["write", "rename"], ["download", "export"], ["bin", "delete"]].map(([name, key]) =>
      label(element("button", "", icon(name)), key, { title }),
    );
    open.onclick = () => {
      this.#putAway();
      if (id !== this.#openId) this.#actions.onOpen(id);
    };
    rename.onclick = () => {
      const name = prompt(words("askTitle"), title);
      if (name !== null) this.#actions.onRename(id, name.trim()).catch(showProblem);
    };
    save.onclick = () => loadConversation(id).then((found) => found && exportConversation(found)).catch(showProblem);
    remove.onclick = () => {
      if (confirm(words("confirmDelete", { title }))) this.#actions.onDelete(id);
    };
    const facts = element("small", "", element("time", "", updated), ...(isCopy ? [translated("span", "aCopy")] : []));
    return element("li", "", open, facts, rename, save, remove);
  }
}

// In local time, as 2026-12-29 14:05, which reads the same in both languages.
function toTheMinute(time) {
  const local = new Date(time - new Date(time).getTimezoneOffset() * 60000);
  return local.toJSON()?.slice(0, 16).replace("T", " ") ?? "";
}
