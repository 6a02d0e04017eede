// Samples and files, as the wire and the browser's players want them.

const STRIDE = 0x8000;

export function encodePcm(samples) {
  const bytes = new Uint8Array(samples.buffer, samples.byteOffset, samples.byteLength);
  let binary = "";
  for (let start = 0; start < bytes.length; start += STRIDE) {
    binary += String.fromCharCode(...bytes.subarray(start, start + STRIDE));
  }
  return btoa(binary);
}

export function decodePcm(base64) {
  return new Float32Array(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)).buffer);
}

export function encodeFile(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(withoutHeader(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export function withoutHeader(dataUrl) {
  return dataUrl.slice(dataUrl.lastIndexOf(",") + 1);
}

// Blocks of mono float samples as a 16-bit WAV file.
export function wavFile(blocks, rate, name) {
  const data = blocks.map((block) =>
    Int16Array.from(block, (sample) => 32767 * Math.max(-1, Math.min(1, sample))),
  );
  const size = data.reduce((sum, block) => sum + block.byteLength, 0);
  const words = (...values) => new Uint32Array(values);
  const halves = (...values) => new Uint16Array(values);
  const format = [words(16), halves(1, 1), words(rate, 2 * rate), halves(2, 16)];
  const parts = ["RIFF", words(36 + size), "WAVEfmt ", ...format, "data", words(size), ...data];
  return new File(parts, name, { type: "audio/wav" });
}
