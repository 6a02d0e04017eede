// The controls that take the composer's place during a call.

import { write } from "../text/language.js";
import { byId, clock, isPressed, setPressed } from "./dom.js";
import { writeWait } from "./wait.js";

const NOTICEABLE_LAG_SECONDS = 2;
// A second or two of speech always waits to be played.
const NOTICEABLE_SPEECH_LAG_SECONDS = 4;

export class CallPanel {
  constructor(onCamera, onHangUp) {
    byId("camera").onclick = onCamera;
    byId("hang-up").onclick = onHangUp;
    byId("mute").onclick = () => setPressed(byId("mute"), !this.muted);
  }

  get muted() {
    return isPressed(byId("mute"));
  }

  open() {
    setPressed(byId("mute"), false);
    this.showState("askingMicrophone");
    this.showTime(0, 0);
    this.showSpeechLag(0);
    this.showLevel(0);
    this.#show(true);
    byId("hang-up").focus();
  }

  close() {
    this.#show(false);
    byId("start-call").focus();
  }

  // While it queues, `queued` is the server's event.
  showState(key, queued) {
    byId("call").dataset.phase = key;
    writeWait(byId("call-state"), queued ?? { key });
  }

  showTime(seconds, lag) {
    byId("call-time").textContent = clock(seconds);
    byId("call-lag").hidden = lag < NOTICEABLE_LAG_SECONDS;
    write(byId("call-lag"), "lag", { seconds: lag });
  }

  showSpeechLag(seconds) {
    byId("speech-lag").hidden = seconds < NOTICEABLE_SPEECH_LAG_SECONDS;
    write(byId("speech-lag"), "speechLag", { seconds: Math.round(seconds) });
  }

  showLevel(loudness) {
    byId("level").style.setProperty("--level", Math.min(1, 2 * Math.sqrt(loudness)));
  }

  showCamera(on) {
    setPressed(byId("camera"), on);
    byId("preview").hidden = !on;
  }

  #show(calling) {
    document.body.classList.toggle("calling", calling);
    byId("call").hidden = !calling;
    byId("composer").hidden = byId("new-chat").disabled = byId("chats").inert = calling;
  }
}
