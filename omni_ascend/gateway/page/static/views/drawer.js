// A side of the page: open beside the chat where there is room, and over it on request where not.

import { isComposing } from "./dom.js";

// Returns a function that closes it if it covers the chat.
export function startDrawer(drawer, toggles, roomQuery) {
  const roomy = matchMedia(roomQuery);
  let opener = toggles[0];
  const show = (open) => {
    drawer.hidden = !open;
    for (const toggle of toggles) toggle.setAttribute("aria-expanded", open);
  };
  const putAway = () => roomy.matches || show(false);
  for (const toggle of toggles) {
    toggle.onclick = () => {
      opener = toggle;
      show(drawer.hidden);
      drawer.focus();
    };
  }
  roomy.onchange = () => show(roomy.matches);
  document.addEventListener("pointerdown", ({ target }) => {
    if (![drawer, ...toggles].some((each) => each.contains(target))) putAway();
  });
  const closeOnEscape = (event) => {
    if (event.key !== "Escape" || isComposing(event) || drawer.hidden || roomy.matches) return;
    // This press is not meant to stop the reply as well.
    event.stopPropagation();
    putAway();
    opener.focus();
  };
  document.addEventListener("keydown", closeOnEscape, { capture: true });
  show(roomy.matches);
  return putAway;
}
