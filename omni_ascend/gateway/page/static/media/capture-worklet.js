// Runs on the audio thread: resamples the microphone and posts it in blocks.

// Input samples on each side of an output sample, and the share of the new band that is kept.
const REACH = 32;
const BAND = 0.9;
// Steps of the filter's table between two input samples.
const FINENESS = 256;

// A windowed sinc, so that high sounds are removed and not folded down into speech.
function lowPass(cutoff) {
  return Float32Array.from({ length: REACH * FINENESS + 1 }, (_, step) => {
    const angle = (Math.PI * step) / FINENESS;
    const sinc = angle ? Math.sin(angle * cutoff) / angle : cutoff;
    return sinc * (0.5 + 0.5 * Math.cos(angle / REACH));
  });
}

class Capture extends AudioWorkletProcessor {
  constructor({ processorOptions: { rate, blockLength } }) {
    super();
    this.step = sampleRate / rate;
    this.weights = lowPass(BAND / Math.max(1, this.step));
    this.input = new Array(REACH).fill(0);
    this.position = REACH;
    this.block = new Float32Array(blockLength);
    this.filled = 0;
  }

  process([[samples]]) {
    if (samples) this.input.push(...samples);
    for (; this.position + REACH < this.input.length; this.position += this.step) {
      this.block[this.filled++] = this.sampleAt(this.position);
      if (this.filled === this.block.length) {
        this.port.postMessage(this.block);
        this.filled = 0;
      }
    }
    this.position -= this.input.splice(0, Math.floor(this.position) - REACH).length;
    return true;
  }

  sampleAt(position) {
    let sum = 0;
    for (let index = Math.ceil(position - REACH); index <= position + REACH; index++) {
      sum += this.input[index] * this.weights[Math.round(Math.abs(index - position) * FINENESS)];
    }
    return sum;
  }
}

registerProcessor("capture", Capture);
