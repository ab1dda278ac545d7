// Small photos with their boxes, in the grid and in the strip under the open photo.

import { html, thumbnail } from "../elements.js";
import { report } from "../notice.js";
import { isDone } from "./decisions.js";
import { draftOf, loadDrafts, onDraft } from "./drafts.js";
import { thumbnails } from "./images.js";
import { markElement } from "./marks.js";

const MAX_MARKS = 100;
const SCROLL_PAUSE_MS = 30;
let timer;

const shownCards = () => [...document.querySelectorAll("section:not([hidden]) .card")];

// Leaves the container with the cards of these photos, in this order. Those that it has already are kept.
export function showCards(container, ids) {
  const cards = new Map([...container.children].map((card) => [Number(card.dataset.photo), card]));
  for (const [id, card] of cards) if (!ids.includes(id)) card.remove();
  for (const [place, id] of ids.entries()) {
    const card = cards.get(id) ?? newCard(id);
    if (container.children[place] !== card) container.insertBefore(card, container.children[place] ?? null);
  }
  if (ids.some((id) => !cards.has(id))) refreshCards();
}

export function refreshCards() {
  clearTimeout(timer);
  timer = setTimeout(() => {
    const cards = shownCards();
    loadDrafts(cards.map((card) => Number(card.dataset.photo))).catch((refusal) => refusal.status && report(refusal));
    for (const card of cards) loadImage(card);
  }, SCROLL_PAUSE_MS);
}

function newCard(id) {
  const card = html("a", { class: "card", href: `#${id}`, "data-photo": id }, thumbnail(), html("span", { class: "name" }));
  if (draftOf(id)) fill(card, draftOf(id));
  return card;
}

// One side of a conflict.
export function versionCard(record, boxes, name) {
  const card = html("div", { class: "card" }, thumbnail(), html("span", { class: "name" }, name));
  drawBoxes(card, record, boxes);
  queueMicrotask(() => loadImage(card, record.id)); // Once it is in the page.
  return card;
}

async function loadImage(card, id = Number(card.dataset.photo)) {
  const image = card.querySelector("img");
  if (image.src || card.matches(".loading, .faulty")) return;
  card.classList.add("loading");
  try {
    const url = await thumbnails.urlOf(id, () => card.isConnected);
    if (url) image.src = url;
  } catch (refusal) {
    card.classList.toggle("faulty", refusal.status === 422); // Any other is tried again with the next refresh.
  }
  card.classList.remove("loading");
}

function fill(card, { record, decisions, marks, disputed }) {
  const isReviewed = isDone(decisions) && !record.is_replaced;
  const state = `${record.file_stamp} ${record.is_replaced}`;
  if (state !== (card.dataset.state ?? state)) {
    card.classList.remove("faulty");
    card.querySelector("img").removeAttribute("src");
    refreshCards();
  }
  card.dataset.state = state;
  card.classList.toggle("reviewed", isReviewed);
  card.classList.toggle("replaced", record.is_replaced);
  if (record.fault) card.classList.add("faulty");
  card.title = record.fault ?? record.title;
  card.ariaLabel = `${record.title}${isReviewed ? ", reviewed" : record.is_replaced ? ", replaced" : ""}`;
  card.querySelector(".name").textContent = record.title;
  if (record.width) drawBoxes(card, record, marks, disputed);
}

function drawBoxes(card, record, marks, disputed) {
  card.style.setProperty("--aspect", record.width / record.height);
  card.querySelector(".boxes").replaceChildren(...marks.slice(0, MAX_MARKS).map((mark) => markElement(mark, record, disputed)));
}

onDraft((draft) => {
  for (const card of document.querySelectorAll(`.card[data-photo="${draft.record.id}"]`)) fill(card, draft);
});
