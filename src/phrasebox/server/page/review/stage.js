// The open photo and its boxes, as they are shown.

import { area } from "../boxes.js";
import { byId, html } from "../elements.js";
import { percent, shortened } from "../words.js";
import { findSame, isSuggestion } from "./decisions.js";
import { originals, previews } from "./images.js";
import { markElement } from "./marks.js";
import { className } from "./project.js";
import { Viewport } from "./viewport.js";

const MAX_TAGS = 12; // With more boxes, only the selected one is named. Colours tell the classes of the rest.
const MIN_TAGGED_PIXELS = 48;
const MAX_TAG_CHARACTERS = 28;
// Each handle, with the indices in [left, top, right, bottom] of the sides that it moves.
const HANDLES = { nw: "01", n: "1", ne: "21", e: "2", se: "23", s: "3", sw: "03", w: "0" };
const photo = byId("photo");
let shown = null; // The photo's id and longer side, and whether its original has been asked for.

export const viewport = new Viewport(byId("stage"), byId("frame"));
viewport.onChange(sharpen);

export function clearStage() {
  shown = null;
  byId("frame").hidden = true;
}

export async function showPhoto({ id, width, height }, isWanted) {
  const url = await previews.urlOf(id, isWanted);
  if (!isWanted()) return;
  photo.src = url;
  await photo.decode().catch(() => {}); // It fails if the next photo takes its place meanwhile.
  if (!isWanted()) return;
  shown = { id, side: Math.max(width, height), isSharp: false };
  byId("frame").hidden = false;
  viewport.fit([width, height]);
}

// Zoomed in past the preview's resolution, the full photo is loaded. If that fails, the preview stays.
async function sharpen() {
  const wanted = shown;
  if (!wanted || wanted.isSharp || wanted.side * Math.min(1, viewport.scale * devicePixelRatio) <= Math.max(photo.naturalWidth, photo.naturalHeight)) return;
  wanted.isSharp = true;
  const url = await originals.urlOf(wanted.id, () => shown === wanted).catch(() => null);
  if (url && shown === wanted) photo.src = url;
}

const shorterSide = (box) => Math.min(box[2] - box[0], box[3] - box[1]) * viewport.scale;
export const isSmall = (box) => shorterSide(box) < MIN_TAGGED_PIXELS;

export function drawMarks({ record, disputed }, marks, selected) {
  const ordered = marks.filter((mark) => mark !== selected).sort((a, b) => area(b.box) - area(a.box));
  const elements = [...ordered, ...(selected ? [selected] : [])].map((mark) => {
    const element = markElement(mark, record, disputed);
    if (mark === selected || (marks.length <= MAX_TAGS && !isSmall(mark.box))) element.append(tagOf(mark, wordsFor(mark, findSame(mark, disputed))));
    if (mark === selected) {
      element.classList.add("selected");
      element.classList.toggle("small", isSmall(mark.box));
      const handles = Object.entries(HANDLES).filter(([, sides]) => sides.length > 1 || !isSmall(mark.box));
      element.append(...handles.map(([name, sides]) => html("span", { class: `handle ${name}`, "data-sides": sides })));
    }
    return element;
  });
  byId("boxes").replaceChildren(...elements);
}

function wordsFor(mark, dispute) {
  const name = (id) => shortened(className(id), MAX_TAG_CHARACTERS);
  if (isSuggestion(mark)) return `${name(mark.class_id)} ${percent(mark.score)}`;
  const doubt = !dispute ? "" : dispute.model_class_id === mark.class_id ? "?" : ` → ${name(dispute.model_class_id)}?`;
  return `${mark.is_example ? "★ " : ""}${name(mark.class_id)}${doubt}`;
}

// Above the box and from its left, unless the stage ends there.
function tagOf({ box }, words) {
  const [left, top] = viewport.toStage(box.slice(0, 2));
  const isLate = left > 1.5 * viewport.middle[0];
  return html("span", { class: `tag${top < 24 ? " inside" : ""}${isLate ? " late" : ""}` }, words);
}
