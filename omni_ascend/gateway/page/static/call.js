// A live call: a second of sound goes out each second, and the model chooses when to speak.

import { stopChat } from "./chat.js";
import { Camera } from "./media/camera.js";
import { decodePcm, encodePcm } from "./media/encoding.js";
import { INPUT_RATE, Microphone, loudness } from "./media/microphone.js";
import { player } from "./media/player.js";
import { events } from "./server/session.js";
import { server } from "./server/status.js";
import { CallPanel } from "./views/call-panel.js";
import { byId } from "./views/dom.js";
import { clearProblem, showProblem } from "./views/problem.js";
import { Reply } from "./views/reply.js";
import { addNote, addToTranscript } from "./views/transcript.js";
import { chosenVoice } from "./views/voice-picker.js";

// The model only listens at first, so that the microphone's click cannot make it speak.
const CONFIG = { force_listen_count: 3 };
const VOICE_LOUDNESS = 0.03;
// Every chunk is answered, so this many seconds without a word from the server are a fault.
const SILENT_SERVER_SECONDS = 5;
const CAMERA_PROBLEMS = ["camera_denied", "camera_missing", "camera_failed"];
const FINISHED_SENTENCE = /[.!?…~。！？～][^\p{L}\p{N}]*$/u;

export function startCalls() {
  byId("start-call").onclick = () => new Call().run();
}

class Call {
  #ending = new AbortController();
  #microphone = new Microphone((block) => this.#hear(block));
  #camera = new Camera(byId("preview"), () => this.#panel.showCamera(this.#camera.on));
  #panel = new CallPanel(
    () => this.#camera.toggle().then(() => clearProblem(...CAMERA_PROBLEMS), showProblem),
    () => this.#ending.abort(),
  );
  #append = null;
  #chunk = new Float32Array(INPUT_RATE);
  #filled = 0;
  #seconds = 0;
  // For each chunk that has no answer yet: whether the caller spoke in it.
  #unanswered = [];
  #answering = { id: null, spoke: false };
  #reply = null;
  #interrupted = false;
  // In seconds of the call: the server's last event, and the first text that still has no speech.
  #lastEventAt = 0;
  #unspokenSince = null;

  async run() {
    const { signal } = this.#ending;
    stopChat();
    clearProblem();
    player.wake();
    this.#panel.open();
    player.addEventListener("change", () => this.#showState(), { signal });
    try {
      // Before the session, so that no engine is held while the browser asks for permission.
      await this.#microphone.open(signal);
      this.#panel.showState("callStarting");
      const instructions = byId("instructions").value;
      const options = { config: CONFIG, voice: { name: chosenVoice() } };
      for await (const event of events("full_duplex", instructions, signal, options)) this.#handle(event);
      if (this.#microphone.failure) throw this.#microphone.failure;
    } catch (error) {
      showProblem(error);
    } finally {
      this.#ending.abort();
      this.#microphone.close();
      this.#camera.close();
      clearProblem(...CAMERA_PROBLEMS);
      player.stop();
      this.#reply?.finish();
      if (this.#append) addNote("callEnded");
      this.#panel.close();
    }
  }

  #handle(event) {
    if (event.type === "session.queued") this.#panel.showState("queued", event);
    else if (event.type === "session.created") {
      this.#append = event.append;
      addNote("callBegan");
      this.#showState();
    } else this.#handleAnswer(event);
  }

  #handleAnswer(event) {
    this.#lastEventAt = this.#seconds;
    if (event.response_id !== this.#answering.id) {
      this.#answering = { id: event.response_id, spoke: this.#unanswered.shift() };
    }
    if (event.kind === "text") {
      this.#interrupted = false;
      if (server.speech && event.text.trim()) this.#unspokenSince ??= this.#seconds;
      if (!this.#reply) addToTranscript((this.#reply = new Reply()).element);
      this.#reply.addText(event.text);
    } else if (event.kind === "audio" && !this.#interrupted) {
      this.#unspokenSince = null;
      player.add(decodePcm(event.audio));
    } else if (event.kind === "listen") this.#listen();
    this.#showState();
  }

  // Speech trails its text, so a reply that ended by itself is left to play out.
  #listen() {
    const unfinished = this.#reply && !FINISHED_SENTENCE.test(this.#reply.text);
    if (unfinished || (this.#answering.spoke && (this.#reply || player.playing))) {
      this.#interrupted = true;
      this.#unspokenSince = null;
      player.stop();
    }
    this.#reply?.finish();
    this.#reply = null;
  }

  #hear(block) {
    if (!block) return this.#ending.abort();
    if (this.#panel.muted) block.fill(0);
    this.#panel.showLevel(loudness(block));
    if (!this.#append) return;
    this.#chunk.set(block, this.#filled);
    this.#filled = (this.#filled + block.length) % INPUT_RATE;
    if (!this.#filled) this.#sendChunk();
  }

  #sendChunk() {
    const frame = this.#camera.frame();
    this.#panel.showTime(++this.#seconds, this.#unanswered.length);
    this.#unanswered.push(loudness(this.#chunk) > VOICE_LOUDNESS);
    this.#append({ audio: encodePcm(this.#chunk), video_frames: frame ? [frame] : undefined });
    this.#showState();
  }

  #showState() {
    if (!this.#append) return;
    this.#panel.showState(this.#state());
    const unspoken = this.#seconds - (this.#unspokenSince ?? this.#seconds);
    this.#panel.showSpeechLag(Math.max(unspoken, player.secondsLeft));
  }

  #state() {
    const silence = this.#seconds - this.#lastEventAt;
    if (silence >= SILENT_SERVER_SECONDS || (silence > 1 && server.health === "offline")) return "serverSilent";
    if (player.playing) return "speaking";
    return this.#reply ? "answering" : "listening";
  }
}
