// A user's file as a part of a message. The server decodes it, so it may be in any format.

import { Failure } from "../failure.js";
import { newMediaId } from "../server/media-ids.js";
import { encodeFile } from "./encoding.js";

// Beyond this the browser cannot hold the message. The server's own limit is usually lower.
const MOST_MIB = 256;
// For formats whose type the browser may not know.
const SUFFIXES = {
  image: /\.(jpe?g|png|webp|gif|bmp|tiff?|avif|heic)$/i,
  audio: /\.(wav|mp3|m4a|aac|flac|ogg|opus|amr|wma|aiff?)$/i,
  video: /\.(mp4|mov|mkv|webm|avi|flv|ts|3gp)$/i,
};

export async function readAttachment(file) {
  const { name } = file;
  const kinds = Object.keys(SUFFIXES);
  const kind =
    kinds.find((each) => file.type.startsWith(`${each}/`)) ??
    kinds.find((each) => SUFFIXES[each].test(name));
  if (!kind) throw new Failure("file_unsupported", "", { name });
  if (!file.size) throw new Failure("file_empty", "", { name });
  if (file.size > MOST_MIB * 2 ** 20) throw new Failure("file_too_large", "", { name });
  const data = await encodeFile(file).catch((error) => {
    throw new Failure("file_unreadable", error.message, { name });
  });
  const medium = { data, media_id: newMediaId() };
  const part = kind === "audio" ? { type: "input_audio", input_audio: medium } : { type: kind, ...medium };
  return { kind, name, file, part };
}
