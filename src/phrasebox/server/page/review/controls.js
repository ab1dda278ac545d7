// Shows the editor's state: the boxes, the bars above and below the photo, and the strip of its neighbours.

import { clamp } from "../boxes.js";
import { byId, html } from "../elements.js";
import { counted, sentence } from "../words.js";
import * as actions from "./actions.js";
import { showCards } from "./cards.js";
import { askForClass } from "./class-dialog.js";
import { isDone, isSameMark, isSuggestion, setAsideBoxes, uncheckedClasses } from "./decisions.js";
import { draftOf } from "./drafts.js";
import { editor, onEditor } from "./editor.js";
import { listed, onListed } from "./listing.js";
import { className, project } from "./project.js";
import { drawMarks, viewport } from "./stage.js";

const STRIP_CARD_WIDTH = 104;
const boxClass = byId("box-class");
let inHand = null;
let isChosenByKey = false;

// A box that is being drawn, or that stands in for `original` while that is dragged.
export function showInHand(mark, original) {
  inHand = mark && { mark, original };
  showMarks();
}

function showMarks() {
  const { draft, selected } = editor;
  if (!draft) return byId("boxes").replaceChildren();
  const others = draft.marks.filter((mark) => !inHand?.original || !isSameMark(mark, inHand.original));
  drawMarks(draft, others, inHand?.mark ?? selected);
}

function hint() {
  const { decisions, suggestions, disputed } = editor.draft;
  const boxes = counted(decisions.boxes.length, "box", "boxes");
  const missing = suggestions.filter((mark) => "model_class_id" in mark);
  const doubts = [disputed.length && `${disputed.length} may be wrong`, missing.length && `${missing.length} may be missing`].filter(Boolean);
  if (actions.preferredClass() !== null) return `Accept makes it ${className(actions.preferredClass())}`;
  if (doubts.length) return `${boxes}; ${doubts.join(", ")}`;
  if (isDone(decisions)) return `Reviewed, with ${boxes}`;
  if (decisions.is_reviewed) return `Not yet reviewed for ${uncheckedClasses(decisions).map(({ name }) => name).join(", ")}`;
  if (suggestions.length) return `${decisions.boxes.length ? `${boxes}, ` : ""}${counted(suggestions.length, "suggestion")}`;
  return decisions.boxes.length ? boxes : "Drag to draw a box";
}

function showBars() {
  const { id, draft, selected, fault, isSuggesting } = editor;
  const suggested = draft?.suggestions.length ?? 0;
  const isReviewed = Boolean(draft && isDone(draft.decisions));
  const isReplaced = Boolean(fault && draftOf(id)?.record.is_replaced);
  const hasOldBoxes = draft && !draft.decisions.boxes.length && !isReviewed && setAsideBoxes(draft.record).length > 0;
  byId("photo-name").textContent = draftOf(id)?.record.title ?? "";
  byId("place").textContent = listed.includes(id) ? `${(listed.indexOf(id) + 1).toLocaleString("en")} of ${listed.length.toLocaleString("en")}` : "";
  byId("stage-note").textContent = isReplaced ? "" : fault ? sentence(fault) : !draft ? "Opening…" : isSuggesting ? "Looking for suggestions…" : "";
  byId("stage-note").classList.toggle("fault", Boolean(fault));
  byId("hint").textContent = draft ? hint() : "";
  byId("done").textContent = isReviewed ? "Next" : suggested ? "Accept all" : "Done";
  byId("actions").classList.toggle("with-box", Boolean(selected));
  const enabled = {
    previous: actions.neighbour(-1) !== undefined,
    next: actions.neighbour(1) !== undefined,
    undo: draft?.canUndo,
    redo: draft?.canRedo,
    done: actions.canFinish(),
    accept: selected && (isSuggestion(selected) || actions.preferredClass() !== null),
    "dismiss-all": suggested || draft?.disputed.length,
    reopen: isReviewed,
  };
  // A button that cannot be used keeps its place, so that no other slips under the pointer.
  const visible = { "box-actions": selected, "photo-actions": !selected, replaced: isReplaced, "use-set-aside": hasOldBoxes, reopen: !hasOldBoxes };
  byId("draw").ariaPressed = editor.isDrawing;
  byId("stage").classList.toggle("drawing", editor.isDrawing);
  for (const [name, isEnabled] of Object.entries(enabled)) byId(name).disabled = !isEnabled;
  for (const [name, isVisible] of Object.entries(visible)) byId(name).hidden = !isVisible;
  if (!selected) return;
  byId("example").ariaPressed = Boolean(selected.is_example);
  showClassChoices(selected.class_id);
}

function showClassChoices(classId) {
  const choices = [...project.classes.map(({ id, name }) => [String(id), name]), ["new", "New class…"]];
  // An open list closes when its options are replaced.
  if (JSON.stringify(choices) !== JSON.stringify([...boxClass.options].map(({ value, textContent }) => [value, textContent]))) {
    boxClass.replaceChildren(...choices.map(([value, name]) => html("option", { value }, name)));
  }
  boxClass.value = classId;
}

function showStrip() {
  const count = Math.floor(byId("strip").clientWidth / STRIP_CARD_WIDTH);
  const first = clamp(listed.indexOf(editor.id) - Math.floor(count / 3), 0, Math.max(0, listed.length - count));
  showCards(byId("strip"), listed.slice(first, first + count));
  for (const card of byId("strip").children) card.ariaCurrent = Number(card.dataset.photo) === editor.id;
}

function show() {
  if (editor.id === null) return;
  showMarks();
  showBars();
  showStrip();
}

const buttons = {
  previous: () => actions.go(-1),
  next: () => actions.go(1),
  undo: actions.undo,
  redo: actions.redo,
  "zoom-in": () => actions.zoom(1.5),
  "zoom-out": () => actions.zoom(1 / 1.5),
  accept: actions.accept,
  delete: actions.remove,
  "find-more": actions.findMore,
  example: actions.toggleExample,
  draw: actions.toggleDrawing,
  "dismiss-all": actions.dismissAll,
  reopen: actions.reopen,
  "start-again": actions.goOnWithNewPhoto,
  "use-set-aside": actions.useSetAside,
  done: actions.finish,
  help: () => byId("help-dialog").showModal(),
};
for (const [name, action] of Object.entries(buttons)) byId(name).onclick = () => action();
// The keys that go through the list stay with it, until Escape.
boxClass.onkeydown = ({ key }) => (key === "Escape" ? byId("stage").focus() : (isChosenByKey = true));
boxClass.onkeyup = boxClass.onblur = boxClass.onpointerdown = () => (isChosenByKey = false);
boxClass.onchange = async () => {
  const { value } = boxClass;
  if (!isChosenByKey) byId("stage").focus();
  const classId = value === "new" ? await askForClass() : Number(value);
  if (classId === null) show();
  else actions.useClass(classId);
};
onEditor(show);
onListed(show);
viewport.onChange(showMarks);
new ResizeObserver(show).observe(byId("strip"));
