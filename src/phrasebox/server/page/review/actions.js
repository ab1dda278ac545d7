// What a person can do to the open photo. The mouse, fingers, keys and buttons all end here.

import { centre, clamp } from "../boxes.js";
import { report } from "../notice.js";
import { askForClass } from "./class-dialog.js";
import { chooseClass, chosenClass } from "./class-list.js";
import { accepting, changing, drawing, findSame, iou, isDone, isSameMark, isSuggestion, removing, reviewed, setAsideBoxes, withExample } from "./decisions.js";
import { draftOf, startAgain } from "./drafts.js";
import { announce, editor, select } from "./editor.js";
import { listed } from "./listing.js";
import { awaitOutcome } from "./outcome.js";
import { viewport } from "./stage.js";

const NEW_BOX_PIXELS = 100;
const TWIN_IOU = 0.9;

// `make` gives the new decisions from the present ones.
function edit(make, selected = editor.selected, goesOn = false) {
  editor.draft?.edit(make(editor.draft.decisions), goesOn);
  select(selected);
}

// In order, on the photo, to a tenth of a pixel, and at least one pixel a side.
export function tidied(box) {
  const { width, height } = editor.draft.record;
  const [[left, right], [top, bottom]] = [width, height].map((side, axis) => {
    const [low, high] = [box[axis], box[axis + 2]].sort((a, b) => a - b);
    const start = clamp(low, 0, side - 1);
    return [start, clamp(high, start + 1, side)].map((value) => Math.round(10 * value) / 10);
  });
  return [left, top, right, bottom];
}

// It stops at the photo's edge, and keeps its size.
export function shifted(box, shift) {
  const { width, height } = editor.draft.record;
  const allowed = [width, height].map((side, axis) => clamp(shift[axis], -box[axis], side - box[axis + 2]));
  return tidied(box.map((side, axis) => side + allowed[axis % 2]));
}

// The first box of a project names its first class, and is that class's example.
export async function draw(box) {
  const { draft } = editor;
  const isFirst = chosenClass() === null;
  const class_id = isFirst ? await askForClass() : chosenClass();
  if (class_id === null || draft !== editor.draft) return select(null);
  edit((decisions) => drawing(decisions, { class_id, box }, isFirst), { class_id, box });
  if (isFirst) awaitOutcome(class_id);
}

export function drawInMiddle() {
  if (!editor.draft) return;
  const corners = [-0.5, 0.5].flatMap((way) => viewport.toPhoto(viewport.middle.map((value) => value + way * NEW_BOX_PIXELS)));
  const box = tidied(corners);
  const twin = editor.draft.decisions.boxes.find((mark) => iou(mark.box, box) > TWIN_IOU);
  if (twin) select(twin);
  else draw(box);
}

// With `goesOn`, it is undone together with the edit before.
export function change(mark, changes, goesOn = false) {
  const changed = { ...mark, ...changes };
  if (isSameMark(mark, changed)) return select(mark);
  const present = findSame(mark, editor.draft.marks) ?? mark;
  edit((decisions) => changing(decisions, present, changed), changed, goesOn);
}

export function useClass(class_id) {
  const { selected } = editor;
  chooseClass(class_id);
  if (selected) change(selected, { class_id });
}

// The class that the model would give the selected label, if that is another.
export function preferredClass() {
  const { draft, selected } = editor;
  const dispute = selected && findSame(selected, draft.disputed);
  return dispute && dispute.model_class_id !== dispute.class_id ? dispute.model_class_id : null;
}

export function accept() {
  const { selected } = editor;
  if (selected && isSuggestion(selected)) edit((decisions) => accepting(decisions, [selected]));
  else if (preferredClass() !== null) change(selected, { class_id: preferredClass() });
}

export function remove() {
  const { selected } = editor;
  if (selected) edit((decisions) => removing(decisions, [selected]), null);
}

export function findMore() {
  const { selected } = editor;
  if (!selected) return;
  if (selected.is_example) select(null);
  else edit((decisions) => withExample(decisions, selected, true), null);
  awaitOutcome(selected.class_id);
}

export function toggleExample() {
  const { selected } = editor;
  if (selected) edit((decisions) => withExample(decisions, selected, !selected.is_example));
}

export function dismissAll() {
  const doubts = editor.draft ? [...editor.draft.suggestions, ...editor.draft.disputed] : [];
  if (doubts.length) edit((decisions) => removing(decisions, doubts));
}

export function toggleDrawing() {
  editor.isDrawing = !editor.isDrawing;
  announce();
}

// A box that was selected stays so where it is moved back, so that the keys go on acting on it.
function step(way) {
  const { draft, selected } = editor;
  if (!draft) return;
  const before = draft.decisions.boxes;
  draft[way]();
  if (selected && !editor.selected) select(draft.decisions.boxes.find((mark) => !findSame(mark, before)) ?? null);
}

export const reopen = () => edit((decisions) => reviewed(decisions, false));
export const goOnWithNewPhoto = () => startAgain(editor.id).catch(report);
export const useSetAside = () => edit((decisions) => ({ ...decisions, boxes: setAsideBoxes(editor.draft.record) }));
export const undo = () => step("undo");
export const redo = () => step("redo");

// A photo whose suggestions have not come would be marked as holding nothing.
export function canFinish() {
  const { draft, fault, isSuggesting } = editor;
  if (!draft || fault) return false;
  return isDone(draft.decisions) || draft.marks.length > 0 || (draft.record.is_fresh && !isSuggesting);
}

const isToDo = ({ record, decisions, suggestions, disputed }) => record.is_replaced || (!record.fault && (!isDone(decisions) || suggestions.length + disputed.length > 0));

// Keeps all that is in view, and goes on to the next photo that is not known to be done with.
export function finish() {
  if (!canFinish()) return;
  const { decisions, suggestions } = editor.draft;
  if (!isDone(decisions)) edit(() => reviewed(accepting(decisions, suggestions), true), null);
  const next = listed.slice(listed.indexOf(editor.id) + 1).find((id) => !draftOf(id) || isToDo(draftOf(id)));
  location.hash = next ?? "";
}

export const neighbour = (way) => listed[listed.indexOf(editor.id) + way];

export function go(way) {
  if (neighbour(way) !== undefined) location.hash = neighbour(way);
}

// Goes through the boxes from left to right, and round again.
export function selectNext(way) {
  const marks = editor.draft?.marks.sort((a, b) => a.box[0] - b.box[0] || a.box[1] - b.box[1] || a.class_id - b.class_id) ?? [];
  if (!marks.length) return;
  const place = marks.indexOf(editor.selected);
  const next = marks.at(place < 0 ? Math.min(way, 0) : (place + way) % marks.length);
  viewport.reveal(centre(next.box));
  select(next);
}

export const zoom = (factor) => viewport.zoomBy(factor, editor.selected ? viewport.toStage(centre(editor.selected.box)) : undefined);
