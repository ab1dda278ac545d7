// Making elements. Text is only ever set as text, so a caption cannot become markup.

// The same colours as the downloaded picture's.
const COLOURS = ["#ffd23f", "#56c8ff", "#5fe3a1", "#ff8fc7", "#ffa14f", "#b9a3ff", "#c6ef4b", "#ff8a80", "#6ff0ee", "#e3c39d"];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const byId = (id) => document.getElementById(id);
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Ties an element to a phrase: it takes the phrase's colour, and lights up with it.
export function ofPhrase(index, element) {
  element.dataset.phrase = index;
  element.style.setProperty("--colour", COLOURS[index % COLOURS.length]);
  return element;
}
