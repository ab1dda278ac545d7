// Says whether all edits are on the disk, and what can be done about one that is not.

import { byId, html } from "../elements.js";
import { reporter } from "../notice.js";
import { counted, sentence } from "../words.js";
import { versionCard } from "./cards.js";
import { loadDrafts, onDraft, unsavedDrafts } from "./drafts.js";
import { refreshProject } from "./project.js";

const overwritten = new Map(); // By photo, the notice that says so.
let hasEdited = false;
let wasUnsaved = false;
let shown = "";

onDraft((draft) => {
  const unsaved = unsavedDrafts();
  const failed = unsaved.find(({ refusal }) => refusal);
  hasEdited ||= unsaved.length > 0;
  byId("saving").textContent = failed ? "Not saved" : unsaved.length ? "Saving…" : hasEdited ? "Saved" : "";
  byId("saving").classList.toggle("bad", Boolean(failed));
  if (wasUnsaved && !unsaved.length) refreshProject();
  wasUnsaved = unsaved.length > 0;
  showRemedy(failed);
  showOverwritten(draft);
});

function showRemedy(failed) {
  const key = failed ? JSON.stringify([failed.record.id, failed.refusal.message, failed.theirs && [failed.theirs.revision, failed.decisions.boxes]]) : "";
  if (key === shown) return;
  shown = key;
  byId("unsaved").replaceChildren(...(failed ? remedy(failed) : []));
  // If this fails, the page asks again when the server is back.
  if (failed?.refusal.status === 409 && !failed.theirs) loadDrafts([failed.record.id]).catch(() => {});
}

function remedy(draft) {
  const { status, message } = draft.refusal;
  if (status === 409) return [html("p", {}, `${message}, so your edit is not saved.`), ...(draft.theirs ? [versions(draft)] : [])];
  const advice = status === 422 || status === 413 ? "Undo the edit, or mend it." : "Keep this tab open: it tries again by itself.";
  return [html("p", {}, html("a", { href: `#${draft.record.id}` }, draft.record.title), ` is not saved. ${sentence(message)} ${advice}`)];
}

function versions(draft) {
  const version = (whose, record, { boxes, is_reviewed }, keepsMine) =>
    html(
      "div",
      {},
      versionCard(record, boxes, `${whose}: ${counted(boxes.length, "box", "boxes")}${is_reviewed ? " ✓" : ""}`),
      html("button", { onclick: () => draft.settle(keepsMine) }, keepsMine ? "Keep mine" : "Take theirs"),
    );
  return html("div", { id: "versions" }, version("Mine", draft.record, draft.decisions, true), version("Theirs", draft.theirs, draft.theirs.decisions, false));
}

function showOverwritten(draft) {
  const { id, name } = draft.record;
  if (draft.isOverwritten === overwritten.has(id)) return;
  if (draft.isOverwritten) {
    overwritten.set(id, reporter("news"));
    overwritten.get(id)({ message: `${name} was changed in another tab. Undo on that photo brings back your version.` });
  } else {
    overwritten.get(id)();
    overwritten.delete(id);
  }
}

window.addEventListener("beforeunload", (event) => {
  if (unsavedDrafts().length) event.preventDefault();
});
