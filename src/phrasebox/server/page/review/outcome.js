// Says what "Find more like this" found, once the suggestions have come.

import { reporter } from "../notice.js";
import { counted, shortened } from "../words.js";
import { isDone } from "./decisions.js";
import { editor, onEditor } from "./editor.js";
import { className } from "./project.js";

const tell = reporter("news");
let asked = null;

export function awaitOutcome(class_id) {
  asked = { draft: editor.draft, class_id, decisions: editor.draft.decisions };
  tell();
  update();
}

function outcome({ draft, class_id }) {
  const name = `“${shortened(className(class_id), 40)}”`;
  const count = draft.suggestions.filter((mark) => mark.class_id === class_id).length;
  if (isDone(draft.decisions)) return "This photo is reviewed, so it gets no suggestions until you reopen it.";
  if (count) return `Found ${counted(count, "more box", "more boxes")} for ${name}.`;
  return `Found no other ${name} here. Try another photo, give a second example, or lower the least score under ⋮.`;
}

// It stands until the next edit or the next photo.
function update() {
  if (!asked) return;
  const { draft, decisions } = asked;
  if (editor.draft !== draft || (asked.isTold && draft.decisions !== decisions)) {
    asked = null;
    tell();
  } else if (!asked.isTold && draft.isSaved && draft.record.is_fresh) {
    Object.assign(asked, { isTold: true, decisions: draft.decisions });
    tell({ message: outcome(asked) });
  }
}

onEditor(update);
