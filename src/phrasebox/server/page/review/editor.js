// The open photo: which it is, what is selected on it, and keeping its suggestions up to date.

import { turns } from "../http.js";
import { reporter } from "../notice.js";
import { findSame } from "./decisions.js";
import { draftOf, lastEditedIds, loadDrafts, loadSuggestions, onDraft } from "./drafts.js";
import { previews } from "./images.js";
import { listed } from "./listing.js";
import { api, onProject, project } from "./project.js";
import { clearStage, showPhoto } from "./stage.js";

const [ENCODED_AHEAD, FETCHED_AHEAD] = [20, 2];
const RETRY_MS = 2000;
const photoTurn = turns();
const report = reporter();
const listeners = [];
let openedFile = null; // What `fileOf` gave when the photo was opened.
let selection = null; // A class and a box. The marks themselves are made anew with each edit.

export const editor = {
  id: null,
  draft: null, // Null until the photo is in view, so that nothing is decided about one that nobody sees.
  fault: null,
  isSuggesting: false,
  isDrawing: false, // A drag then draws, even where it starts on a box.
  get selected() {
    return (selection && this.draft && findSame(selection, this.draft.marks)) ?? null;
  },
};

export const onEditor = (listener) => listeners.push(listener);

export function announce() {
  for (const listener of listeners) listener();
}

export function select(mark) {
  selection = mark;
  editor.draft?.hold(Boolean(mark));
  announce();
}

const fileOf = ({ record }) => `${record.file_stamp} ${record.is_replaced}`;

// With null, no photo is open.
export async function openPhoto(id) {
  const isNewest = photoTurn();
  editor.draft?.hold(false);
  openedFile = null;
  Object.assign(editor, { id, draft: null, fault: null, isSuggesting: false });
  clearStage();
  report();
  select(null);
  if (id === null) return;
  try {
    previews.urlOf(id, isNewest).catch(() => {}); // It is on its way meanwhile, and `showPhoto` tells of a failure.
    await loadDrafts([id]);
    if (!isNewest()) return;
    openedFile = fileOf(draftOf(id));
    if (draftOf(id).record.fault) throw new Error(draftOf(id).record.fault);
    await showPhoto(draftOf(id).record, isNewest);
    if (!isNewest()) return;
    editor.draft = draftOf(id);
    suggest();
  } catch (refusal) {
    if (!isNewest()) return;
    editor.fault = refusal.message;
    if (refusal.isPassing) setTimeout(() => isNewest() && openPhoto(id), RETRY_MS);
  }
  announce();
  prepareNext(isNewest).catch(() => {}); // What fails here fails again, and is told, when its photo is opened.
}

async function prepareNext(isWanted) {
  const place = listed.indexOf(editor.id);
  const ids = listed.slice(place + 1, place + 1 + ENCODED_AHEAD);
  await api("upcoming", { method: "PUT", body: { ids } });
  await loadDrafts(ids.slice(0, FETCHED_AHEAD)); // So that a change of their files after this is noticed.
  for (const id of ids.slice(0, FETCHED_AHEAD)) await previews.urlOf(id, isWanted);
}

// `isStale` is for when the page knows more than the photo's record does.
async function suggest(isStale = false) {
  const { draft } = editor;
  if (!draft || editor.isSuggesting || (draft.record.is_fresh && !isStale)) return;
  editor.isSuggesting = true;
  announce();
  try {
    do await loadSuggestions(draft.record.id);
    while (editor.draft === draft && draft.isSaved && !draft.record.is_fresh);
    report();
  } catch (refusal) {
    if (editor.draft === draft) report(new Error(`no suggestions came: ${refusal.message}`));
    setTimeout(() => editor.draft === draft && suggest(), RETRY_MS);
  }
  if (editor.draft !== draft) return;
  [editor.isSuggesting, editor.fault] = [false, draft.record.fault];
  announce();
}

// Another tab or a job may have changed the open photo, or one that was edited here. A failure has its own notice.
const catchUp = () => loadDrafts([...new Set([...lastEditedIds(), editor.id])].filter((id) => id !== null)).catch(() => {});

onDraft((draft) => {
  if (draft.record.id === editor.id && openedFile && openedFile !== fileOf(draft)) return openPhoto(editor.id);
  if (draft !== editor.draft) return;
  if (draft.isSaved) suggest(); // A save may have added an example.
  announce();
});
onProject((before) => {
  if (before && before.generation !== project.generation) suggest(true);
  if (before) catchUp();
  announce();
});
window.addEventListener("focus", catchUp);
