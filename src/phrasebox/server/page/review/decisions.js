// What each edit makes of a photo's decisions: {boxes, dismissed, is_reviewed, newest_class, crowds}.
// Nothing is changed in place.
// A mark is a kept box, or a suggestion, which has a score.

import { area, shared } from "../boxes.js";
import { newestClass, project } from "./project.js";

const [SAME_THING, SAME_THING_OF_OTHER_CLASS] = [0.5, 0.6]; // As in the server's store.
const SAME_SHAPE = 0.01;

export const isSuggestion = (mark) => "score" in mark;
export const isSameMark = (a, b) => a.class_id === b.class_id && a.box.every((side, axis) => side === b.box[axis]);
export const findSame = (mark, others) => others.find((other) => isSameMark(mark, other));
export const iou = (a, b) => shared(a, b) / (area(a) + area(b) - shared(a, b));
const kept = ({ class_id, box }, origin, is_example = false) => ({ class_id, box, origin, is_example });

// The classes that were added after a photo's review.
export const uncheckedClasses = ({ is_reviewed, newest_class }) => (is_reviewed ? project.classes.filter(({ number }) => number > newest_class) : []);
export const isDone = (decisions) => decisions.is_reviewed && !uncheckedClasses(decisions).length;

const isDecided = ({ boxes, dismissed }, mark, alsoTaken = []) =>
  [...boxes, ...dismissed, ...alsoTaken].some((other) => other.class_id === mark.class_id && iou(other.box, mark.box) > SAME_THING) ||
  boxes.some((other) => iou(other.box, mark.box) > SAME_THING_OF_OTHER_CLASS);

export function stillOpen(decisions, suggestions) {
  const unchecked = uncheckedClasses(decisions).map(({ id }) => id);
  return suggestions.filter((mark) => (!decisions.is_reviewed || unchecked.includes(mark.class_id)) && !isDecided(decisions, mark));
}

// What a check of the labels found: boxes that may be missing, which are suggested even on a reviewed photo, and
// labels that may be wrong.
export const missingBoxes = (decisions, disagreements, suggested) =>
  disagreements.filter((one) => one.model_class_id === null && !isDecided(decisions, one, suggested));
export const disputedLabels = ({ boxes, dismissed }, disagreements) =>
  disagreements.filter((one) => one.model_class_id !== null && findSame(one, boxes) && !findSame(one, dismissed));

// A duplicate of an existing box is not added, since it would be invisible.
function adding(decisions, boxes) {
  const others = boxes.filter((mark) => !findSame(mark, decisions.boxes));
  return { ...decisions, boxes: [...decisions.boxes, ...others] };
}

export const drawing = (decisions, mark, isExample) => adding(decisions, [kept(mark, "drawn", isExample)]);
export const accepting = (decisions, suggestions) => adding(decisions, suggestions.map((mark) => kept(mark, "accepted")));
export const reviewed = (decisions, is_reviewed) => ({ ...decisions, is_reviewed, newest_class: is_reviewed ? newestClass() : null });

// What came from the model is noted, so that it is not suggested again.
export function removing(decisions, marks) {
  const dismissed = marks.filter((mark) => isSuggestion(mark) || mark.origin === "accepted").map(({ class_id, box }) => ({ class_id, box }));
  return { ...decisions, boxes: decisions.boxes.filter((mark) => !marks.includes(mark)), dismissed: [...decisions.dismissed, ...dismissed] };
}

// `changed` has another box or another class.
export const changing = (decisions, mark, changed) => drawing(removing(decisions, [mark]), changed, mark.is_example);

export function withExample(decisions, mark, isExample) {
  const boxes = [...decisions.boxes.filter((other) => other !== mark), kept(mark, mark.origin ?? "accepted", isExample)];
  return { ...decisions, boxes };
}

// The boxes of the photo that this one has replaced, stretched to its size. They fit only a photo of the same shape.
export function setAsideBoxes({ width, height, set_aside }) {
  if (!set_aside || Math.abs((width * set_aside.height) / (height * set_aside.width) - 1) > SAME_SHAPE) return [];
  const stretched = (side, axis) => (axis % 2 ? Math.min(height, (side * height) / set_aside.height) : Math.min(width, (side * width) / set_aside.width));
  return set_aside.decisions.boxes.map((mark) => ({ ...mark, box: mark.box.map(stretched) }));
}
