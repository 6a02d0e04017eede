// An attachment as the user sees it, before and after sending.

import { element, icon } from "./dom.js";

const TAGS = { image: "img", audio: "audio", video: "video" };
const ICONS = { image: "picture", audio: "waves", video: "camera" };

export function preview({ kind, name, file }) {
  const media = element(TAGS[kind]);
  const figure = element("figure", "preview", media);
  figure.title = media.ariaLabel = media.alt = name;
  media.controls = true;
  // The server reads formats that the browser cannot show.
  media.onerror = () => figure.replaceChildren(element("span", "file", icon(ICONS[kind]), name));
  media.src = URL.createObjectURL(file);
  return figure;
}

// Empties `parent`, and lets go of the files that it showed.
export function discardPreviews(parent) {
  for (const media of parent.querySelectorAll(".preview [src]")) URL.revokeObjectURL(media.src);
  parent.replaceChildren();
}
