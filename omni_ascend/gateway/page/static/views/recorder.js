// The record button: one press starts a recording, and the next makes it a file.

import { wavFile } from "../media/encoding.js";
import { INPUT_RATE, Microphone } from "../media/microphone.js";
import { player } from "../media/player.js";
import { byId, clock, setPressed } from "./dom.js";
import { clearProblem, showProblem } from "./problem.js";

const LONGEST_SECONDS = 300;

export class Recorder {
  #onFile;
  #onChange;
  #ending = null;
  #finished = null;

  constructor(onFile, onChange) {
    this.#onFile = onFile;
    this.#onChange = onChange;
    byId("record").onclick = () => (this.active ? this.finish() : (this.#finished = this.#record()));
  }

  get active() {
    return Boolean(this.#ending);
  }

  // Resolves once the recording, if there is one, has been handed over.
  finish() {
    this.#ending?.abort();
    return this.#finished;
  }

  async #record() {
    const ending = new AbortController();
    const ended = new Promise((resolve) => ending.signal.addEventListener("abort", resolve));
    const blocks = [];
    const microphone = new Microphone((block) => {
      if (!block) return ending.abort();
      const seconds = (blocks.push(block) * block.length) / INPUT_RATE;
      byId("record-time").textContent = clock(seconds);
      if (seconds >= LONGEST_SECONDS) ending.abort();
    });
    clearProblem();
    player.stop();
    this.#show(ending);
    try {
      await microphone.open(ending.signal);
      await ended;
      if (microphone.failure) throw microphone.failure;
    } catch (error) {
      showProblem(error);
    }
    microphone.close();
    this.#show(null);
    if (blocks.length) this.#onFile(wavFile(blocks, INPUT_RATE, "recording.wav"));
  }

  #show(ending) {
    this.#ending = ending;
    setPressed(byId("record"), this.active);
    document.body.classList.toggle("recording", this.active);
    byId("record-time").textContent = "";
    this.#onChange();
  }
}
