// The photos that the page has seen, by id. An edit that is not saved yet stays here while other photos are shown.

import { Draft } from "./draft.js";
import { forgetImages } from "./images.js";
import { api } from "./project.js";

const MAX_UNTOUCHED = 2000;
const MAX_WATCHED = 20;
const MAX_AT_ONCE = 200;
const SECONDS_FOR_MODEL = 120;
const drafts = new Map();
const stamps = new Map(); // Of the file of each photo, when it was last announced.
const listeners = [];

export const onDraft = (listener) => listeners.push(listener);
export const draftOf = (id) => drafts.get(id);
export const unsavedDrafts = () => [...drafts.values()].filter((draft) => !draft.isSaved);
export const lastEditedIds = () => [...drafts].filter(([, draft]) => draft.canUndo || !draft.isSaved).map(([id]) => id).slice(-MAX_WATCHED);

function announce(draft) {
  const { id, file_stamp } = draft.record;
  if (file_stamp !== (stamps.get(id) ?? file_stamp)) forgetImages(id);
  stamps.set(id, file_stamp);
  for (const listener of listeners) listener(draft);
}

function receive(record) {
  const known = drafts.get(record.id);
  drafts.delete(record.id); // A map keeps its order, so the longest unseen come first.
  drafts.set(record.id, known ?? new Draft(record, announce));
  if (known) known.receive(record);
  else announce(drafts.get(record.id));
}

export async function loadDrafts(ids) {
  for (let start = 0; start < ids.length; start += MAX_AT_ONCE) {
    (await api("records", { method: "POST", body: { ids: ids.slice(start, start + MAX_AT_ONCE) } })).forEach(receive);
  }
  const untouched = [...drafts].filter(([, draft]) => draft.isSaved && !draft.canUndo && !draft.canRedo);
  for (const [id] of untouched.slice(0, -MAX_UNTOUCHED)) drafts.delete(id);
}

export async function loadSuggestions(id) {
  receive(await api(`photos/${id}/suggestions`, { method: "POST", seconds: SECONDS_FOR_MODEL }));
}

export async function startAgain(id) {
  await drafts.get(id).save();
  await api(`photos/${id}/restart`, { method: "POST" }).finally(() => loadDrafts([id]));
}

// For what works on the server's copy, such as an export.
export async function saveAll() {
  await Promise.all(unsavedDrafts().map((draft) => draft.save()));
  if (unsavedDrafts().length) throw new Error("some edits are not saved yet, and would be left out");
}
