// The mouse, a pen and fingers on the stage. A drag moves the box that it starts on, and elsewhere draws one. The
// drawing tool, or Alt or Ctrl, draws on top of other boxes. Two fingers zoom and pan.

import { area, centre, clamp, holds, padded } from "../boxes.js";
import { byId } from "../elements.js";
import { change, draw, shifted, tidied } from "./actions.js";
import { chosenClass } from "./class-list.js";
import { showInHand } from "./controls.js";
import { findSame, isSuggestion } from "./decisions.js";
import { editor, onEditor, select } from "./editor.js";
import { isSmall, viewport } from "./stage.js";

const SLOP_PIXELS = { mouse: 4, pen: 6, touch: 10 };
const MIN_BOX_PIXELS = 4;
const MIN_PIXELS_FROM_MARGIN = 12; // A drag beside the photo easily strays onto its edge.
const stage = byId("stage");
const points = new Map(); // Each pointer that is down, with its stage point.
let drag = null;
let lastClick = null;

const minus = (a, b) => a.map((value, axis) => value - b[axis]);
const distance = (a, b) => Math.hypot(...minus(a, b));
const slopOf = ({ pointerType }) => SLOP_PIXELS[pointerType] ?? SLOP_PIXELS.mouse;
const smallestFirst = (marks) => marks.sort((a, b) => area(a.box) - area(b.box));

// `boxAt` gives the box for a shift in the photo's pixels. A pan has none.
function dragOf(event, start) {
  const { selected, isDrawing } = editor;
  const [from, slop] = [viewport.toPhoto(start), slopOf(event)];
  const sides = event.target.dataset.sides;
  const moving = (mark) => ({ mark, boxAt: (shift) => shifted(mark.box, shift) });
  const drawing = { boxAt: (shift) => drawnBox(from, [from[0] + shift[0], from[1] + shift[1]]) };
  if (event.button || event.shiftKey) return {};
  if (event.altKey || event.ctrlKey || event.metaKey) return drawing;
  const isOnSelected = selected && holds(grip(selected.box, slop), from);
  if (selected && sides && !(isOnSelected && isSmall(selected.box))) {
    return { mark: selected, boxAt: (shift) => tidied(selected.box.map((side, place) => side + (sides.includes(place) ? shift[place % 2] : 0))) };
  }
  if (isDrawing) return drawing;
  const mark = isOnSelected ? selected : smallestFirst(editor.draft.marks.filter(({ box }) => holds(grip(box, slop), from)))[0];
  return mark ? moving(mark) : drawing;
}

// Where a box can be taken hold of. For a tiny one that is more than itself, since a finger is not exact.
function grip(box, slop) {
  const least = padded([...centre(box), ...centre(box)], slop / viewport.scale);
  return box.map((side, place) => (place < 2 ? Math.min : Math.max)(side, least[place]));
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
  const under = smallestFirst(editor.draft.marks.filter(({ box }) => holds(padded(box, slop / viewport.scale), viewport.toPhoto(point))));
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
  drag = { ...dragOf(event, start), draft: editor.draft, start, from: viewport.toPhoto(start), slop: slopOf(event) };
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
    if (drag.mark && !drag.box) select(drag.mark);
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
// Another tab may take away the box that is in hand.
const isGone = ({ draft, mark }) => draft !== editor.draft || (mark && !isSuggestion(mark) && !findSame(mark, draft.decisions.boxes));
onEditor(() => drag && isGone(drag) && cancelDrag());
