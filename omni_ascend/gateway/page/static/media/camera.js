// The camera of a live call, shown in a <video> and read a frame at a time.

import { openDevice } from "./devices.js";
import { withoutHeader } from "./encoding.js";

const LONGEST_SIDE = 640;
const CONSTRAINTS = { video: { facingMode: "environment", width: LONGEST_SIDE } };

export class Camera {
  #video;
  #onChange;
  // Aborting it releases the device.
  #use = null;

  constructor(video, onChange) {
    this.#video = video;
    this.#onChange = onChange;
  }

  get on() {
    return Boolean(this.#video.srcObject);
  }

  async toggle() {
    if (this.#use) return this.close();
    this.#use = new AbortController();
    try {
      const stream = await openDevice("camera", CONSTRAINTS, this.#use.signal);
      if (!stream) return;
      stream.getVideoTracks()[0].onended = () => this.close();
      this.#video.srcObject = stream;
      this.#onChange();
    } catch (error) {
      this.close();
      throw error;
    }
  }

  // A JPEG in base64, or null while there is no picture.
  frame() {
    const { videoWidth: width, videoHeight: height } = this.#video;
    if (!this.on || !width) return null;
    const scale = Math.min(1, LONGEST_SIDE / Math.max(width, height));
    const canvas = document.createElement("canvas");
    canvas.width = Math.round(width * scale);
    canvas.height = Math.round(height * scale);
    canvas.getContext("2d").drawImage(this.#video, 0, 0, canvas.width, canvas.height);
    return withoutHeader(canvas.toDataURL("image/jpeg", 0.8));
  }

  close() {
    this.#use?.abort();
    this.#use = this.#video.srcObject = null;
    this.#onChange();
  }
}
