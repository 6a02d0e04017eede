// Joins the parts of the page.

import { startCalls } from "./call.js";
import { startChat } from "./chat.js";
import { startLanguage } from "./text/language.js";
import { ignoreDoubleTaps } from "./views/double-tap.js";
import { startKeyDialog } from "./views/key-dialog.js";
import { startPanel } from "./views/panel.js";
import { watchStatus } from "./views/status.js";
import { startTheme } from "./views/theme.js";

startLanguage();
startTheme();
ignoreDoubleTaps();
startKeyDialog();
startPanel();
startCalls();
watchStatus();
startChat();

for (const starter of document.querySelectorAll("[data-presses]")) {
  starter.onclick = () => document.getElementById(starter.dataset.presses).click();
}
