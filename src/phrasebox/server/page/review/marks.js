// A box as an element. Its place is in shares of the photo, so it needs no redrawing when that is zoomed.

import { coloured, html } from "../elements.js";
import { isSuggestion } from "./decisions.js";
import { classIndex } from "./project.js";

export function markElement(mark, { width, height }) {
  const [left, top, right, bottom] = mark.box.map((side, axis) => (100 * side) / (axis % 2 ? height : width));
  const element = html("div", { class: `mark ${isSuggestion(mark) ? "suggested" : "kept"}` });
  Object.assign(element.style, { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` });
  return coloured(Math.max(0, classIndex(mark.class_id)), element);
}
