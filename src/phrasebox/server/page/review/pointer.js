// The mouse, a pen and fingers on the stage. A drag draws, unless it starts on the selected box, which it then moves
// or resizes: so a box can be drawn on top of others. Two fingers zoom and pan.

import { area, centre, clamp, holds, padded } from "../boxes.js";
import { byId } from "../elements.js";
import { change, draw, shifted, tidied } from "./actions.js";
import { chosenClass } from "./class-list.js";
import { showInHand } from "./controls.js";
import { editor, onEditor, select } from "./editor.js";
import { viewport } from "./stage.js";

const SLOP_PIXELS = { mouse: 4, pen: 6, touch: 10 };
const MIN_BOX_PIXELS = 4;
const MIN_PIXELS_FROM_MARGIN = 12; // A drag beside the photo easily strays onto its edge.
const stage = byId("stage");
const points = new Map(); // Each pointer that is down, with its stage point.
let drag = null;
let lastClick = null;

const minus = (a, b) => a.map((value, axis) => value - b[axis]);
const distance = (a, b) => Math.hypot(...minus(a, b));

// `boxAt` gives the box for a shift in the photo's pixels. A pan has none.
function dragOf(event, start) {
  const { selected } = editor;
  const from = viewport.toPhoto(start);
  const sides = event.target.dataset.sides;
  if (event.button || event.shiftKey) return {};
  if (selected && sides) {
    return { mark: selected, boxAt: (shift) => tidied(selected.box.map((side, place) => side + (sides.includes(place) ? shift[place % 2] : 0))) };
  }
  if (selected && holds(selected.box, from)) return { mark: selected, boxAt: (shift) => shifted(selected.box, shift) };
  return { boxAt: (shift) => drawnBox(from, [from[0] + shift[0], from[1] + shift[1]]) };
}

// Null while too little of it lies on the photo.
function drawnBox(from, to) {
  const { width, height } = editor.draft.record;
  const isLargeEnough = [width, height].every((side, axis) => {
    const [start, end] = [from[axis], to[axis]].map((value) => clamp(value, 0, side));
    return Math.abs(end - start) * viewport.scale >= (start === from[axis] ? MIN_BOX_PIXELS : MIN_PIXELS_FROM_MARGIN);
  });
  return isLargeEnough ? tidied([...from, ...to]) : null;
}

// The smallest box under the point. Each further click there takes the next larger one.
function selectAt(point, slop) {
  const under = editor.draft.marks.filter(({ box }) => holds(padded(box, slop / viewport.scale), viewport.toPhoto(point)));
  under.sort((a, b) => area(a.box) - area(b.box));
  const isAgain = lastClick && distance(lastClick, point) <= slop;
  lastClick = point;
  select(under[isAgain ? under.indexOf(editor.selected) + 1 : 0] ?? null);
}

export function cancelDrag() {
  drag = null;
  showInHand(null);
}

stage.onpointerdown = (event) => {
  if (!editor.draft) return;
  const start = viewport.pointOf(event);
  points.set(event.pointerId, start);
  stage.setPointerCapture(event.pointerId);
  if (points.size > 1) return cancelDrag();
  drag = { ...dragOf(event, start), draft: editor.draft, start, from: viewport.toPhoto(start), slop: SLOP_PIXELS[event.pointerType] ?? 4 };
};

stage.onpointermove = (event) => {
  if (!points.has(event.pointerId)) return;
  const [before, point] = [[...points.values()], viewport.pointOf(event)];
  const last = points.get(event.pointerId);
  points.set(event.pointerId, point);
  if (points.size === 2) {
    const after = [...points.values()];
    viewport.panBy(minus(centre(after.flat()), centre(before.flat())));
    viewport.zoomBy(distance(...after) / (distance(...before) || 1), centre(after.flat()));
  } else if (drag && (drag.hasMoved ||= distance(point, drag.start) > drag.slop)) {
    if (!drag.boxAt) return viewport.panBy(minus(point, last));
    drag.box = drag.boxAt(minus(viewport.toPhoto(point), drag.from));
    showInHand(drag.box && { class_id: drag.mark?.class_id ?? chosenClass(), box: drag.box }, drag.mark);
  }
};

stage.onpointerup = (event) => {
  points.delete(event.pointerId);
  if (!drag) return;
  const { mark, box, boxAt, hasMoved, start, slop } = drag;
  cancelDrag();
  if (!boxAt) return;
  if (!hasMoved) selectAt(start, slop);
  else if (mark) change(mark, { box });
  else if (box) draw(box);
};

stage.onpointercancel = (event) => {
  points.delete(event.pointerId);
  cancelDrag();
};
// Without this, Chromium takes a quick drag for a fling, and swallows the next tap to stop it.
stage.addEventListener("touchstart", (event) => editor.draft && event.preventDefault(), { passive: false });
stage.oncontextmenu = (event) => event.preventDefault();
stage.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    viewport.zoomBy(Math.exp(-pixels / (event.ctrlKey ? 100 : 400)), viewport.pointOf(event)); // A touchpad's pinch comes with Ctrl.
  },
  { passive: false },
);
onEditor(() => drag && drag.draft !== editor.draft && cancelDrag());
