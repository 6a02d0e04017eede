// An attachment as the user sees it, before and after sending.

import { label } from "../text/language.js";
import { element, icon } from "./dom.js";

const TAGS = { image: "img", audio: "audio", video: "video" };

export function preview({ name, file }) {
  const figure = element("figure", "preview");
  figure.title = name;
  const showName = () => {
    discardPreviews(figure);
    figure.append(element("span", "file", icon("file"), element("span", "", name)));
  };
  const tag = TAGS[file.type.split("/")[0]];
  if (!tag) {
    showName();
    return figure;
  }
  const media = figure.appendChild(element(tag));
  media.ariaLabel = media.alt = name;
  media.controls = true;
  // The server reads formats that the browser cannot show.
  media.onerror = showName;
  media.src = URL.createObjectURL(file);
  return figure;
}

// With a button that takes it away.
export function removablePreview(attachment, onRemove) {
  const remove = label(element("button", "", icon("close")), "remove", { name: attachment.name });
  const chip = element("div", "chip", preview(attachment), remove);
  remove.onclick = () => {
    discardPreviews(chip);
    chip.remove();
    onRemove();
  };
  return chip;
}

// Empties `parent`, and lets go of the files that it showed.
export function discardPreviews(parent) {
  for (const media of parent.querySelectorAll(".preview [src]")) URL.revokeObjectURL(media.src);
  parent.replaceChildren();
}
