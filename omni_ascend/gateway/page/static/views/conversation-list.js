// The stored conversations, to open, export or delete.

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
  #putAway = startDrawer(byId("chats"), byId("show-chats"), "(min-width: 1200px)");

  constructor(actions) {
    this.#actions = actions;
    // Another tab may have changed the list.
    addEventListener("focus", () => this.refresh(this.#openId));
  }

  async refresh(openId) {
    this.#openId = openId;
    // A failure to store is shown where something is saved.
    const entries = await listConversations().catch(() => []);
    const text = JSON.stringify(entries);
    // Redrawing would lose a press that has begun on a row.
    if (text !== this.#shown) byId("chat-list").replaceChildren(...entries.map((entry) => this.#row(entry)));
    this.#shown = text;
    byId("chat-list").querySelectorAll(".title").forEach((title, index) => {
      title.ariaCurrent = entries[index].id === this.#openId;
    });
  }

  #row({ id, title }) {
    const open = element("button", "title", title ? element("span", "", title) : translated("span", "newerChat"));
    const save = label(element("button", "", icon("download")), "export", { title });
    const remove = label(element("button", "", icon("bin")), "delete", { title });
    open.onclick = () => {
      this.#putAway();
      if (id !== this.#openId) this.#actions.onOpen(id);
    };
    save.onclick = () => loadConversation(id).then((found) => found && exportConversation(found)).catch(showProblem);
    remove.onclick = () => {
      if (confirm(words("confirmDelete", { title }))) this.#actions.onDelete(id);
    };
    return element("li", "", open, save, remove);
  }
}
