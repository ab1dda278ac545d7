// The grid of hits, each with the boxes that bear it out.

import { byId, coloured, html, placed, thumbnail } from "../elements.js";
import { call } from "../http.js";
import { Images } from "../images.js";
import { thingsIn } from "../marks.js";
import { percent } from "../words.js";

// The bytes of a name that is not UTF-8 come as lone surrogates, and go back as those bytes.
const encoded = (name) => [...name].map((one) => (/[\udc80-\udcff]/u.test(one) ? `%${one.charCodeAt(0).toString(16).slice(2)}` : encodeURIComponent(one))).join("");
const atSide = (side) => (image) => call(`v1/search/photo?image=${encoded(image)}&side=${side}`);
const thumbnails = new Images(atSide(400), 1000, 4);
export const previews = new Images(atSide(1600), 8, 1);

// As "1:05.2", or "1:01:05.2".
function clockTime(seconds) {
  const tenths = Math.round(10 * seconds);
  const [hours, minutes, rest] = [Math.floor(tenths / 36000), Math.floor(tenths / 600) % 60, ((tenths % 600) / 10).toFixed(1).padStart(4, "0")];
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const titleOf = ({ image, video, seconds }) => (video ? `${video} at ${clockTime(seconds)}` : image);

function moment({ seconds, start_seconds: start, end_seconds: end }) {
  const run = start < end ? ` in ${clockTime(start)}–${clockTime(end)}` : "";
  return html("span", { class: "moment" }, html("b", {}, clockTime(seconds)), run);
}

// `urlOf` gives the pixels, and is told whether they are still wanted.
export function showPicture(parent, urlOf, boxes, size) {
  const well = thumbnail();
  const [image, layer] = [well.querySelector("img"), well.querySelector(".boxes")];
  well.style.setProperty("--aspect", size.width / size.height);
  layer.append(...boxes.map(({ box, index }) => coloured(index, placed(html("span", { class: "mark" }), box, size))));
  parent.replaceChildren(well);
  parent.classList.remove("faulty");
  urlOf(() => well.isConnected).then(
    (url) => url && (image.src = url),
    () => well.isConnected && parent.classList.add("faulty"),
  );
}

export function showHits(hits, { onOpen, onLike }) {
  const cards = hits.map((hit) => {
    const [{ image, video, score }, title] = [hit, titleOf(hit)];
    const open = html("button", { class: "open", "aria-label": `${title}, ${percent(score)}`, onclick: () => onOpen(hit) });
    const like = html("button", { "aria-label": `More like ${title}`, onclick: () => onLike(hit) }, html("span", { class: "wide" }, "More like this"), html("span", { class: "narrow" }, "Similar"));
    return html("li", { class: "card", title }, open, ...(video ? [moment(hit)] : []), html("div", { class: "row" }, html("strong", {}, percent(score)), html("span", { class: "name" }, video ?? image), like));
  });
  byId("hits").replaceChildren(...cards);
  for (const [place, { image, grounding }] of hits.entries()) {
    const boxes = thingsIn(grounding).flatMap(({ box, parts, index }) => (parts.length ? parts : [box]).map((box) => ({ box, index })));
    showPicture(cards[place].firstChild, (isWanted) => thumbnails.urlOf(image, isWanted), boxes, grounding);
  }
}
