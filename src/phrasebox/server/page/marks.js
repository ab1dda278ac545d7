// Boxes, tags and arrows over the photo. They are laid out in screen pixels, so text stays legible at any size.

import { ofPhrase, svg } from "./elements.js";

const TAG_HEIGHT = 22;
const MAX_TAG_CHARACTERS = 28;

const area = ([left, top, right, bottom]) => Math.max(0, right - left) * Math.max(0, bottom - top);
const shared = (a, b) => area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
const centre = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];
const holds = ([left, top, right, bottom], [x, y]) => x >= left && x <= right && y >= top && y <= bottom;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const rectangle = ([x, y, right, bottom], attributes) => svg("rect", { x, y, width: right - x, height: bottom - y, ...attributes });

export function drawMarks(canvas, result) {
  canvas.replaceChildren();
  if (!result) return;
  const { width, height } = canvas.getBoundingClientRect();
  const onScreen = (box) => box.map((side, axis) => side * (axis % 2 ? height / result.height : width / result.width));
  const found = result.phrases.map((phrase, index) => ({ ...phrase, index })).filter((phrase) => phrase.box);

  // Large boxes lie under small ones, so that each can be pointed at.
  for (const { box, instances, index } of [...found].sort((a, b) => area(b.box) - area(a.box))) {
    canvas.append(ofPhrase(index, rectangle(onScreen(box), { class: "box", rx: 2 })));
    for (const instance of instances.length > 1 ? instances : []) {
      canvas.append(ofPhrase(index, rectangle(onScreen(instance.box), { class: "instance" })));
    }
  }

  const arrows = canvas.appendChild(svg("g", {}));
  const taken = [];

  // Puts a tag at the first of the places where it covers least of the others, and returns its box.
  function addTag(group, words, centresFor, room) {
    const characters = [...words];
    const shown = characters.length > MAX_TAG_CHARACTERS ? `${characters.slice(0, MAX_TAG_CHARACTERS - 1).join("")}…` : words;
    const text = canvas.appendChild(group).appendChild(svg("text", {}, shown));
    const [halfWidth, halfHeight] = [text.getComputedTextLength() / 2 + 6, TAG_HEIGHT / 2];
    const places = centresFor(halfWidth, halfHeight)
      .map(([x, y]) => [clamp(x, halfWidth, width - halfWidth), clamp(y, halfHeight, height - halfHeight)])
      .map(([x, y]) => [x - halfWidth, y - halfHeight, x + halfWidth, y + halfHeight]);
    const padded = (box) => box.map((side, axis) => side + (axis < 2 ? -room : room));
    const cost = (place) => taken.reduce((sum, other) => sum + 100 * shared(place, other) + shared(place, padded(other)), 0);
    const best = places.reduce((kept, place) => (cost(place) < cost(kept) ? place : kept));
    taken.push(best);
    text.setAttribute("x", centre(best)[0]);
    text.setAttribute("y", centre(best)[1]);
    group.prepend(rectangle(best, { rx: 4 }));
    return best;
  }

  const tags = new Map();
  for (const { box, text, index } of found) {
    const [left, top, right, bottom] = onScreen(box);
    const corners = (dx, dy) => [top - dy, top + dy, bottom - dy].flatMap((y) => [[left + dx, y], [right - dx, y]]);
    tags.set(index, addTag(ofPhrase(index, svg("g", { class: "tag" })), `${index + 1} ${text}`, corners, 40));
  }
  for (const { subject, predicate, object } of result.relations) {
    const points = tags.has(subject) && tags.has(object) ? curve(tags.get(subject), tags.get(object), [width / 2, height / 2]) : [];
    if (points.length < 2) continue;
    arrows.append(svg("path", { class: "arrow", d: `M${points.join("L")}M${head(points).join("L")}` }));
    const along = () => [0.5, 0.35, 0.65].map((share) => points[Math.floor(share * points.length)]);
    addTag(svg("g", { class: "predicate" }), predicate, along, 0);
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
