// What each edit makes of a photo's decisions: {boxes, dismissed, is_reviewed}. Nothing is changed in place.
// A mark is a kept box, or a suggestion, which has a score.

import { area, shared } from "../boxes.js";

const SAME_THING = 0.5; // As in the server's store.

export const isSuggestion = (mark) => "score" in mark;
export const isSameMark = (a, b) => a.class_id === b.class_id && a.box.every((side, axis) => side === b.box[axis]);
const iou = (a, b) => shared(a, b) / (area(a) + area(b) - shared(a, b));
const kept = ({ class_id, box }, origin, is_example = false) => ({ class_id, box, origin, is_example });

export function stillOpen({ boxes, dismissed, is_reviewed }, suggestions) {
  const decided = [...boxes, ...dismissed];
  const isDecided = (mark) => decided.some((other) => other.class_id === mark.class_id && iou(other.box, mark.box) > SAME_THING);
  return is_reviewed ? [] : suggestions.filter((mark) => !isDecided(mark));
}

const adding = (decisions, boxes) => ({ ...decisions, boxes: [...decisions.boxes, ...boxes] });

export const drawing = (decisions, mark, isExample) => adding(decisions, [kept(mark, "drawn", isExample)]);
export const accepting = (decisions, suggestions) => adding(decisions, suggestions.map((mark) => kept(mark, "accepted")));
export const reviewed = (decisions, is_reviewed) => ({ ...decisions, is_reviewed });

// What came from the model is noted, so that it is not suggested again.
export function removing(decisions, marks) {
  const dismissed = marks.filter((mark) => isSuggestion(mark) || mark.origin === "accepted").map(({ class_id, box }) => ({ class_id, box }));
  return { ...decisions, boxes: decisions.boxes.filter((mark) => !marks.includes(mark)), dismissed: [...decisions.dismissed, ...dismissed] };
}

// `changed` has another box or another class.
export const changing = (decisions, mark, changed) => drawing(removing(decisions, [mark]), changed, mark.is_example);

// A reviewed photo gets no suggestions, so asking for more opens it again.
export function withExample(decisions, mark, isExample) {
  const boxes = [...decisions.boxes.filter((other) => other !== mark), kept(mark, mark.origin ?? "accepted", isExample)];
  return { ...decisions, boxes, is_reviewed: decisions.is_reviewed && !isExample };
}
