// Says whether all edits are on the disk, and what can be done about one that is not.

import { byId, html } from "../elements.js";
import { report } from "../notice.js";
import { sentence } from "../words.js";
import { onDraft, unsavedDrafts } from "./drafts.js";
import { refreshProject } from "./project.js";

let hasEdited = false;
let wasUnsaved = false;
let shown = "";

onDraft(() => {
  const unsaved = unsavedDrafts();
  const failed = unsaved.find((draft) => draft.refusal);
  hasEdited ||= unsaved.length > 0;
  byId("saving").textContent = failed ? "Not saved" : unsaved.length ? "Saving…" : hasEdited ? "Saved" : "";
  byId("saving").classList.toggle("bad", Boolean(failed));
  if (wasUnsaved && !unsaved.length) refreshProject();
  wasUnsaved = unsaved.length > 0;
  const key = failed ? `${failed.record.id} ${failed.refusal.message}` : "";
  if (key !== shown) byId("unsaved").replaceChildren(...(failed ? remedy(failed) : []));
  shown = key;
});

function remedy(draft) {
  const { status, message } = draft.refusal;
  if (status === 409) {
    const choice = (words, keepsMine) => html("button", { onclick: () => draft.settle(keepsMine).catch(report) }, words);
    return [html("p", {}, `${message}, so your edit is not saved.`), html("div", { class: "row" }, choice("Keep mine", true), choice("Take theirs", false))];
  }
  const advice = status === 422 || status === 413 ? "Undo the edit, or mend it." : "Keep this tab open: it tries again by itself.";
  return [html("p", {}, html("a", { href: `#${draft.record.id}` }, draft.record.name), ` is not saved. ${sentence(message)} ${advice}`)];
}

window.addEventListener("beforeunload", (event) => {
  if (unsavedDrafts().length) event.preventDefault();
});
