// A double click, a double tap or a bouncing key is one action. Otherwise the second click would hit whatever the
// first one brought up: the next photo, another button, or the page behind a dialog.

const REPEAT_MS = 350;
const MOUSE_PIXELS = 4; // A mouse that has moved further was aimed anew. A finger is less exact.
const FINGER_PIXELS = 24;
let lastRelease = null;
let presses = 0; // In quick succession, on one spot.
let lastControl = null;
let lastKey = null;
let isSameKey = false;

const listen = (type, listener) => document.addEventListener(type, listener, { capture: true });
const controlOf = ({ target }) => target.closest("button, a, label");
const isSoonAfter = (earlier, event) => earlier !== null && event.timeStamp - earlier.timeStamp < REPEAT_MS;

listen("pointerup", (event) => (lastRelease = event));
listen("pointerdown", (event) => {
  const slop = event.pointerType === "mouse" ? MOUSE_PIXELS : FINGER_PIXELS;
  const isAgain = isSoonAfter(lastRelease, event) && Math.hypot(event.clientX - lastRelease.clientX, event.clientY - lastRelease.clientY) < slop;
  presses = isAgain ? presses + 1 : 1;
  lastKey = null;
  // A photo that a dialog has just uncovered acts on a press, and needs no click.
  if (isAgain && controlOf(lastRelease) && !controlOf(event)) event.stopPropagation();
});
listen("click", (event) => {
  const control = controlOf(event);
  // `detail` is 0 where a key made the click. Not every browser counts taps in it.
  const count = event.detail ? Math.max(event.detail, presses) : isSameKey && lastKey?.key === "Enter" && isSoonAfter(lastKey, event) ? Infinity : 1;
  // Buttons such as Undo and Next go on from the third press, since nobody makes that one by habit.
  const goesOn = control === lastControl && control?.matches(count > 2 ? "[data-repeats], label" : "label");
  if (control && count > 1 && !goesOn) {
    event.preventDefault();
    event.stopPropagation();
  } else lastControl = control;
});

listen("keydown", (event) => {
  isSameKey = event.repeat || (isSoonAfter(lastKey, event) && event.key === lastKey.key);
  lastKey = event;
});

// Whether the key of the present event is held, or has just been pressed before, wherever that was.
export const isKeyRepeated = () => isSameKey;
