// Asks for the microphone or the camera, and explains a no.

import { Failure } from "../failure.js";

const REASONS = { NotAllowedError: "denied", NotFoundError: "missing" };

// Returns nothing if `signal` aborts while the browser is still asking.
export async function openDevice(device, constraints, signal) {
  if (!window.isSecureContext) throw new Failure("insecure", "", { port: location.port || 80 });
  const asked = navigator.mediaDevices.getUserMedia(constraints);
  const abandoned = new Promise((resolve) => signal.addEventListener("abort", () => resolve()));
  Promise.all([asked, abandoned]).then(([stream]) => release(stream), () => {});
  try {
    return await Promise.race([asked, abandoned]);
  } catch (error) {
    throw new Failure(`${device}_${REASONS[error.name] ?? "failed"}`, error.message);
  }
}

export function release(stream) {
  for (const track of stream?.getTracks() ?? []) track.stop();
}
