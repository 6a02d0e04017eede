// A side of the page: open beside the chat where there is room, and over it on request where not.

// Returns a function that closes it if it covers the chat.
export function startDrawer(drawer, toggle, roomQuery) {
  const roomy = matchMedia(roomQuery);
  const show = (open) => {
    drawer.hidden = !open;
    toggle.setAttribute("aria-expanded", open);
  };
  const putAway = () => roomy.matches || show(false);
  toggle.onclick = () => show(drawer.hidden);
  roomy.onchange = () => show(roomy.matches);
  document.addEventListener("pointerdown", ({ target }) => {
    if (!drawer.contains(target) && !toggle.contains(target)) putAway();
  });
  show(roomy.matches);
  return putAway;
}
