// Runs before the page: notes what it does, and takes the machine's speed out of what it sees.

window.seen = { pieces: [], tracks: [], violations: [], frames: [], uploads: [] };
window.pace = { msBeforeClicks: [], speechHeld: false };

addEventListener("securitypolicyviolation", (event) => seen.violations.push(event.blockedURI));

const { start, stop } = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.start = function (at) {
  this.piece = { at, now: this.context.currentTime, seconds: this.buffer.duration, stopped: false };
  seen.pieces.push(this.piece);
  start.call(this, at);
};
AudioBufferSourceNode.prototype.stop = function () {
  this.piece.stopped = true;
  stop.call(this);
};

const devices = navigator.mediaDevices;
const ask = devices?.getUserMedia.bind(devices);
if (ask) {
  devices.getUserMedia = async (wanted) => {
    const stream = await ask(wanted);
    seen.tracks.push(...stream.getTracks());
    return stream;
  };
}

// In Firefox, Playwright shows neither WebSockets nor the bodies of requests.
const { send } = WebSocket.prototype;
WebSocket.prototype.send = function (text) {
  seen.frames.push({ url: this.url, length: text.length });
  send.call(this, text);
};
const { fetch } = window;
window.fetch = (path, options) => {
  if (path === "v1/prompt") seen.uploads.push(options.body);
  return fetch(path, options);
};

// Clicks are a second apart, unless a test says otherwise.
let clickTime = 0;
const stamp = (click) => {
  clickTime += pace.msBeforeClicks.shift() ?? 1000;
  Object.defineProperty(click, "timeStamp", { value: clickTime });
};
addEventListener("click", stamp, { capture: true });

const SPEECH_RATE = 24000;
const { resume } = AudioContext.prototype;
AudioContext.prototype.resume = function () {
  return pace.speechHeld && this.sampleRate === SPEECH_RATE ? this.suspend() : resume.call(this);
};
