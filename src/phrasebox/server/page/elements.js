// Making elements. Text is only ever set as text, so a caption or a name cannot become markup.

// The same colours as the downloaded picture's.
const COLOURS = ["#ffd23f", "#56c8ff", "#5fe3a1", "#ff8fc7", "#ffa14f", "#b9a3ff", "#c6ef4b", "#ff8a80", "#6ff0ee", "#e3c39d"];

// An attribute whose value is a function is an event's handler, and one that is false is left out.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export const byId = (id) => document.getElementById(id);
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const rectangle = ([x, y, right, bottom], attributes) => svg("rect", { x, y, width: right - x, height: bottom - y, ...attributes });

export const colourAt = (index) => COLOURS[index % COLOURS.length];

export function coloured(index, element) {
  element.style.setProperty("--colour", colourAt(index));
  return element;
}

// Lays an element over a box of a photo, in shares of it, so that it needs no redrawing when that is scaled.
export function placed(element, box, { width, height }) {
  const [left, top, right, bottom] = box.map((side, axis) => (100 * side) / (axis % 2 ? height : width));
  Object.assign(element.style, { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` });
  return element;
}

// A small photo, without its pixels or boxes yet.
export const thumbnail = () => html("span", { class: "well" }, html("span", { class: "frame" }, html("img", { alt: "" }), html("span", { class: "boxes" })));

// Ties an element to a phrase: it takes the phrase's colour, and lights up with it.
export function ofPhrase(index, element) {
  element.dataset.phrase = index;
  return coloured(index, element);
}

export function download(blob, name) {
  const link = html("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
