// The result in words: the marked caption, the phrases or classes, the relations, and how likely it all is.

import { byId, html, ofPhrase } from "../elements.js";
import { fails, isClass } from "../marks.js";
import { letterAt, percent } from "../words.js";

const VERDICTS = ["Probably false", "More likely false than true", "More likely true than false", "Probably true"]; // By quarters.
let shown = "";

// `selected` has the words that are selected in the caption, and their own match.
export function showInWords(result, selected) {
  const phrases = result?.phrases ?? [];
  const [match, rows] = [selected ? selected.match : result?.match, phrases.map(phraseRow)];
  byId("marked").replaceChildren(...(phrases.length && !isClass(phrases[0]) ? markedCaption(result) : []));
  byId("relations").replaceChildren(...(result?.relations ?? []).map((relation) => relationRow(relation, phrases)));
  byId("match").replaceChildren(...(typeof match === "number" ? matchRows(match, selected, phrases) : []));
  // A row may have the focus.
  const words = JSON.stringify(rows.map((row) => row.textContent));
  if (words !== shown) byId("phrases").replaceChildren(...rows);
  shown = words;
}

function relationRow(relation, phrases) {
  const { subject, predicate, object, score } = relation;
  const status = fails(relation) ? "does not hold" : typeof score === "number" ? `holds · ${percent(score)} sure` : "";
  const words = `${phrases[subject].text} → ${predicate} → ${phrases[object].text}`;
  return html("li", { class: fails(relation) ? "fails" : "" }, html("span", {}, words), html("span", {}, status));
}

function matchRows(match, selected, phrases) {
  const verdict = VERDICTS[Math.min(Math.floor(4 * match), 3)];
  const hasUnchecked = phrases.some(({ unchecked }) => unchecked.length);
  return [
    html("span", {}, `Probability that ${selected ? `“${selected.words}”` : "the whole caption"} is true`),
    html("strong", {}, percent(match)),
    html("meter", { value: match, low: 0.25, high: 0.5, optimum: 1, "aria-hidden": "true" }),
    html("span", { class: "quiet" }, `${verdict}.${hasUnchecked ? " A word that was not checked is as likely false as true." : ""}`),
  ];
}

const stateOf = ({ box, excluded }) => (excluded ? "excluded" : box ? "" : "absent");

function markedCaption({ caption, phrases }) {
  // Spans count code points. A JavaScript string counts UTF-16 units, of which an emoji takes two.
  const characters = [...caption];
  const unchecked = new Set(phrases.flatMap((phrase) => phrase.unchecked));
  const underlined = (text) => text.split(/([\p{L}\p{N}'’-]+)/u).map((word) => (unchecked.has(word) ? html("span", { class: "unchecked" }, word) : word));
  const parts = [];
  let position = 0;
  for (const [index, phrase] of phrases.entries()) {
    const mark = html("mark", { class: stateOf(phrase) }, ...underlined(phrase.text));
    parts.push(...underlined(characters.slice(position, phrase.span[0]).join("")), ofPhrase(index, mark));
    position = phrase.span[1];
  }
  return [...parts, ...underlined(characters.slice(position).join(""))];
}

function finding(phrase) {
  const { box, instances, presence, excluded } = phrase;
  if (isClass(phrase)) return `${instances.length || "none"} found`;
  if (excluded) return "excluded by the text";
  if (box) return `${instances.length > 1 ? `${instances.length} ` : ""}found · ${percent(presence)} sure`;
  return presence < 0.5 ? `absent · ${percent(1 - presence)} sure` : "below the threshold";
}

function phraseRow(phrase, index) {
  const remarks = phrase.unchecked.length ? [html("span", { class: "quiet remark" }, `not checked: ${phrase.unchecked.join(" ")}`)] : [];
  const cells = [html("span", { class: "letter" }, letterAt(index)), html("span", { class: "name" }, phrase.text), html("span", { class: "quiet" }, finding(phrase))];
  return ofPhrase(index, html("li", { tabindex: 0, class: stateOf(phrase) }, ...cells, ...remarks));
}
