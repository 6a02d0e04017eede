// Send becomes Stop, and Hang up gives way to Live call, right under the finger that pressed it.

const DOUBLE_TAP_MS = 500;
const NEAR_PIXELS = 24;

// The second half of a double tap must not press whatever took the place of the first's button.
export function ignoreDoubleTaps() {
  let last = null;
  const check = (event) => {
    const button = event.target.closest("button");
    // A key press counts no clicks and has no place, and paging through attempts is meant to be quick.
    if (!button || !event.isTrusted || !event.detail || button.closest(".pager")) return;
    const { timeStamp: time, clientX: x, clientY: y } = event;
    const isSecond = last && time - last.time < DOUBLE_TAP_MS && Math.hypot(x - last.x, y - last.y) < NEAR_PIXELS;
    if (isSecond && !last.button.getClientRects().length) event.stopPropagation();
    else last = { button, time, x, y };
  };
  document.addEventListener("click", check, { capture: true });
}
