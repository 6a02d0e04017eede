// Plays the model's speech as it arrives. Fires "change" when it starts and stops.

export const SPEECH_RATE = 24000;
// A head start, which absorbs uneven arrival.
const LEAD_SECONDS = 0.25;

class Player extends EventTarget {
  #context = null;
  #sources = new Set();
  #nextFrame = 0;
  #stops = 0;

  get playing() {
    return this.#sources.size > 0;
  }

  // How long until all that has arrived has been heard.
  get secondsLeft() {
    return this.playing ? this.#nextFrame / SPEECH_RATE - this.#context.currentTime : 0;
  }

  // Silences what plays, and returns a function that plays samples until the next stop.
  begin() {
    this.stop();
    this.wake();
    const stops = this.#stops;
    return (samples) => stops === this.#stops && this.add(samples);
  }

  // Call it from a click or a key press: browsers let sound begin only then.
  wake() {
    // At the speech's own rate, pieces join on exact samples instead of being resampled apart.
    this.#context ??= new AudioContext({ sampleRate: SPEECH_RATE });
    this.#context.resume();
  }

  add(samples) {
    if (!samples.length) return;
    const context = this.#context;
    const now = Math.ceil(context.currentTime * SPEECH_RATE);
    if (this.#nextFrame <= now) this.#nextFrame = now + LEAD_SECONDS * SPEECH_RATE;
    const buffer = context.createBuffer(1, samples.length, SPEECH_RATE);
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    source.onended = () => this.#forget(source);
    source.start(this.#nextFrame / SPEECH_RATE);
    this.#nextFrame += samples.length;
    this.#sources.add(source);
    this.dispatchEvent(new Event("change"));
  }

  stop() {
    this.#stops++;
    this.#nextFrame = 0;
    for (const source of this.#sources) {
      source.stop();
      this.#forget(source);
    }
  }

  #forget(source) {
    if (this.#sources.delete(source) && !this.playing) this.dispatchEvent(new Event("change"));
  }
}

export const player = new Player();
