// The keyboard, while a photo is open.

import { centre } from "../boxes.js";
import { byId } from "../elements.js";
import * as actions from "./actions.js";
import { editor, select } from "./editor.js";
import { cancelDrag } from "./pointer.js";
import { project } from "./project.js";
import { isKeyRepeated } from "../repeats.js";
import { viewport } from "./stage.js";

const STEP_PIXELS = 8; // On the screen, so zooming in makes the steps finer too.
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
// These ignore key repeat: a second press would act on the next photo, or on suggestions not yet seen.
const SINGLE_KEYS = ["enter", "x", "f", "n", "e", "d"];
const KEYS = {
  n: actions.drawInMiddle,
  j: () => actions.selectNext(1),
  k: () => actions.selectNext(-1),
  a: actions.accept,
  f: actions.findMore,
  e: actions.toggleExample,
  d: actions.toggleDrawing,
  x: actions.dismissAll,
  delete: actions.remove,
  backspace: actions.remove,
  enter: actions.finish,
  g: () => (location.hash = ""),
  "+": () => actions.zoom(1.5),
  "=": () => actions.zoom(1.5),
  "-": () => actions.zoom(1 / 1.5),
  0: () => viewport.fit(),
  "?": () => byId("help-dialog").showModal(),
  escape: () => {
    cancelDrag();
    select(null);
  },
};

let nudged = null; // The decisions that the last nudge left. A held key goes on from them as one edit.

function nudge(way, { shiftKey, altKey, repeat }) {
  const { selected } = editor;
  const shift = way.map((sign) => (sign * (altKey ? 1 : STEP_PIXELS)) / viewport.scale);
  const resized = selected.box.map((side, place) => (place < 2 ? side : Math.max(side + shift[place - 2], selected.box[place - 2])));
  const box = shiftKey ? actions.tidied(resized) : actions.shifted(selected.box, shift);
  viewport.reveal(centre(box));
  const before = editor.draft.decisions;
  actions.change(selected, { box }, repeat && before === nudged);
  if (editor.draft.decisions !== before) nudged = editor.draft.decisions;
}

function actionOf(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) return { z: event.shiftKey ? actions.redo : actions.undo, y: actions.redo }[key];
  if (key in ARROWS && editor.selected) return () => nudge(ARROWS[key], event);
  if (event.altKey) return null;
  if (key in ARROWS) return ARROWS[key][0] ? () => actions.go(ARROWS[key][0]) : null;
  if (key === "enter" && event.target.closest("button, a")) return null;
  if (SINGLE_KEYS.includes(key) && isKeyRepeated()) return () => {};
  const kind = /^[1-9]$/.test(key) && project.classes[key - 1];
  return kind ? () => actions.useClass(kind.id) : KEYS[key];
}

document.addEventListener("keydown", (event) => {
  // An open dialog has the keys, wherever the focus is.
  if (editor.id === null || document.querySelector("dialog[open]") || event.target.closest("input, textarea, select")) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
