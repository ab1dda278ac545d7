// A box as an element. `disputed` are the labels that a check has put in doubt.

import { coloured, html, placed } from "../elements.js";
import { findSame, isSuggestion } from "./decisions.js";
import { classIndex } from "./project.js";

export function markElement(mark, size, disputed = []) {
  const state = isSuggestion(mark) ? "suggested" : findSame(mark, disputed) ? "kept disputed" : "kept";
  return coloured(Math.max(0, classIndex(mark.class_id)), placed(html("span", { class: `mark ${state}` }), mark.box, size));
}
