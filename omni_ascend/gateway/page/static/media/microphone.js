// The microphone, as blocks of a tenth of a second at 16 kHz.

import { Failure } from "../failure.js";
import { openDevice, release } from "./devices.js";

export const INPUT_RATE = 16000;
// Noise suppression would remove the music and other sounds that users ask about.
const CONSTRAINTS = { audio: { echoCancellation: true, noiseSuppression: false } };

export class Microphone {
  failure = null;
  #onBlock;
  #stream = null;
  #context = null;
  #capture = null;

  // `onBlock` gets null if the device goes away, and `failure` then says so.
  constructor(onBlock) {
    this.#onBlock = onBlock;
  }

  // Resolves once sound arrives, which in Firefox it does only if there is a loudspeaker too.
  async open(signal) {
    this.#stream = await openDevice("microphone", CONSTRAINTS, signal);
    if (!this.#stream) return;
    this.#stream.getAudioTracks()[0].onended = () => {
      this.failure = new Failure("microphone_failed");
      this.#onBlock(null);
    };
    // At the device's own rate: not every browser can join a microphone to a 16 kHz context.
    const context = (this.#context = new AudioContext());
    await context.audioWorklet.addModule(new URL("capture-worklet.js", import.meta.url)).catch(() => {
      throw new Failure("unreachable");
    });
    this.#capture = new AudioWorkletNode(context, "capture", {
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { rate: INPUT_RATE, blockLength: INPUT_RATE / 10 },
    });
    this.#capture.port.onmessage = ({ data }) => this.#onBlock(data);
    context.createMediaStreamSource(this.#stream).connect(this.#capture).connect(context.destination);
    context.resume();
    await new Promise((resolve) => {
      this.#capture.port.addEventListener("message", resolve, { once: true });
      signal.addEventListener("abort", resolve);
      if (signal.aborted) resolve();
    });
  }

  close() {
    this.#capture?.port.close();
    release(this.#stream);
    this.#context?.close();
    this.#onBlock = () => {};
  }
}

export function loudness(samples) {
  return Math.sqrt(samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length);
}
