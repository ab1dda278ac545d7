// Boxes, tags and arrows over the photo. They are laid out in screen pixels, so text stays legible at any size.

import { area, centre, clamp, holds, padded, shared } from "./boxes.js";
import { ofPhrase, rectangle, svg } from "./elements.js";
import { letterAt, percent, shortened } from "./words.js";

const [TAG_HEIGHT, CHARACTER_WIDTH] = [22, 7];
const MAX_TAG_CHARACTERS = 28;
const HIDDEN_SHARE = 0.15; // A tag that covers more of a thing than this is in its way.
const MAX_TAGGED_SHARE = 0.08; // Of the photo.
const HOLDS_FROM = 0.5;

export const fails = ({ score }) => typeof score === "number" && score < HOLDS_FROM;
export const isClass = (phrase) => "class_id" in phrase;

// Each has a box and the words for its tag. A box around all of a class would mean nothing.
export function thingsIn({ phrases }) {
  return phrases.flatMap((phrase, index) => {
    if (isClass(phrase)) return phrase.instances.map(({ box, score }) => ({ box, index, parts: [], text: `${phrases.length > 1 ? `${phrase.text} ` : ""}${percent(score)}` }));
    const parts = phrase.instances.length > 1 ? phrase.instances.map(({ box }) => box) : [];
    return phrase.box ? [{ box: phrase.box, index, parts, text: phrase.text, letter: letterAt(index) }] : [];
  });
}

export function drawMarks(canvas, result) {
  canvas.replaceChildren();
  if (!result) return;
  const { width, height } = canvas.getBoundingClientRect();
  const onScreen = (box) => box.map((side, axis) => side * (axis % 2 ? height / result.height : width / result.width));
  const found = thingsIn(result);

  // Where words would bury the photo, a phrase gets its letter in the list, and a class only its colour.
  const texts = [...found.map(({ text }) => text), ...result.relations.filter(({ score }) => score !== null).map(({ predicate }) => predicate)];
  const characters = texts.reduce((sum, text) => sum + Math.min(text.length, MAX_TAG_CHARACTERS) + 2, 0);
  const isCrowded = characters * CHARACTER_WIDTH * TAG_HEIGHT > MAX_TAGGED_SHARE * width * height;
  canvas.classList.toggle("crowded", isCrowded);

  // Large boxes lie under small ones, so that each can be pointed at.
  for (const { box, parts, index } of [...found].sort((a, b) => area(b.box) - area(a.box))) {
    canvas.append(ofPhrase(index, rectangle(onScreen(box), { class: "box", rx: 2 })));
    canvas.append(...parts.map((part) => ofPhrase(index, rectangle(onScreen(part), { class: "instance" }))));
  }

  const arrows = canvas.appendChild(svg("g", {}));
  const taken = [];
  const things = found.flatMap(({ box, parts }) => [box, ...parts]).map(onScreen);
  const hiding = (place) => things.reduce((sum, thing) => sum + Math.max(0, shared(place, thing) / (area(thing) || 1) - HIDDEN_SHARE), 0);

  // Puts a tag at the first of the places where it covers least of the others and of small things, and returns its box.
  function addTag(group, words, centresFor, room) {
    const text = canvas.appendChild(group).appendChild(svg("text", {}, shortened(words, MAX_TAG_CHARACTERS)));
    const [halfWidth, halfHeight] = [text.getComputedTextLength() / 2 + 6, TAG_HEIGHT / 2];
    const places = centresFor(halfWidth, halfHeight)
      .map(([x, y]) => [clamp(x, halfWidth, width - halfWidth), clamp(y, halfHeight, height - halfHeight)])
      .map(([x, y]) => [x - halfWidth, y - halfHeight, x + halfWidth, y + halfHeight]);
    const crowding = (place) => taken.reduce((sum, other) => sum + 100 * shared(place, other) + shared(place, padded(other, room)), 0);
    const cost = (place) => crowding(place) + 100 * area(place) * hiding(place);
    const best = places.reduce((kept, place) => (cost(place) < cost(kept) ? place : kept));
    taken.push(best);
    text.setAttribute("x", centre(best)[0]);
    text.setAttribute("y", centre(best)[1]);
    group.prepend(rectangle(best, { rx: 4 }));
    return best;
  }

  const tags = new Map();
  for (const { box, text, letter, index } of found.filter(({ letter }) => letter || !isCrowded)) {
    const [left, top, right, bottom] = onScreen(box);
    const places = (dx, dy) => [
      ...[top - dy, top + dy, bottom - dy, bottom + dy].flatMap((y) => [[left + dx, y], [right - dx, y]]),
      ...[top + dy, top - dy, bottom + dy].flatMap((y) => [[right + dx, y], [left - dx, y]]),
    ];
    tags.set(index, addTag(ofPhrase(index, svg("g", { class: "tag" })), isCrowded ? letter : text, places, 40));
  }
  for (const relation of result.relations) {
    const { subject, predicate, object } = relation;
    const [words, state] = fails(relation) ? [`${predicate}? no`, " fails"] : [predicate, ""];
    const points = tags.has(subject) && tags.has(object) ? curve(tags.get(subject), tags.get(object), [width / 2, height / 2]) : [];
    if (points.length < 2) continue;
    arrows.append(svg("path", { class: `arrow${state}`, d: `M${points.join("L")}M${head(points).join("L")}` }));
    const along = () => [0.5, 0.35, 0.65, 0.2, 0.8].map((share) => points[Math.floor(share * points.length)]);
    if (!isCrowded) addTag(svg("g", { class: `predicate${state}` }), words, along, 0);
  }
}

// From one tag to another, bent towards the photo's middle. Boxes often share a centre, so they would make poor ends.
function curve(from, to, middle) {
  const [[x0, y0], [x1, y1]] = [centre(from), centre(to)];
  const length = Math.hypot(x1 - x0, y1 - y0) || 1;
  const [normalX, normalY] = [(y1 - y0) / length, (x0 - x1) / length];
  const side = Math.sign(normalX * (middle[0] - x0) + normalY * (middle[1] - y0)) || 1;
  const bulge = side * Math.max(0.15 * length, 130 - 0.6 * length);
  const [bendX, bendY] = [(x0 + x1) / 2 + normalX * bulge, (y0 + y1) / 2 + normalY * bulge];
  const between = (start, bend, end, t) => (1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t ** 2 * end;
  return Array.from({ length: 120 }, (_, step) => [between(x0, bendX, x1, step / 119), between(y0, bendY, y1, step / 119)]).filter(
    (point) => !holds(from, point) && !holds(to, point),
  );
}

function head(points) {
  const [[fromX, fromY], [x, y]] = points.slice(-2);
  const angle = Math.atan2(y - fromY, x - fromX);
  const wing = (turn) => [x - 11 * Math.cos(angle + turn), y - 11 * Math.sin(angle + turn)];
  return [wing(0.45), [x, y], wing(-0.45)];
}
