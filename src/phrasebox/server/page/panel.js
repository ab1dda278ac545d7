// The result in words: the marked caption, the list of phrases and the list of relations.

import { byId, html, ofPhrase } from "./elements.js";
import { fails } from "./threshold.js";
import { percent } from "./words.js";

export function showInWords(result) {
  const phrases = result?.phrases ?? [];
  byId("marked").replaceChildren(...(phrases.length ? markedCaption(result) : []));
  byId("phrases").replaceChildren(...phrases.map(phraseRow));
  byId("relations").replaceChildren(...(result?.relations ?? []).map((relation) => relationRow(relation, phrases)));
  byId("match").replaceChildren(...(typeof result?.match === "number" ? matchRow(result.match) : []));
}

function relationRow(relation, phrases) {
  const { subject, predicate, object, score } = relation;
  const status = fails(relation) ? "does not hold" : typeof score === "number" ? `holds · ${percent(score)} sure` : "";
  const words = `${phrases[subject].text} → ${predicate} → ${phrases[object].text}`;
  return html("li", { class: fails(relation) ? "fails" : "" }, html("span", {}, words), html("span", {}, status));
}

const matchRow = (match) => [html("span", {}, "Probability that all of it is true"), html("strong", {}, percent(match))];

function markedCaption({ caption, phrases }) {
  // Spans count code points. A JavaScript string counts UTF-16 units, of which an emoji takes two.
  const characters = [...caption];
  const parts = [];
  let position = 0;
  for (const [index, { span, text, box }] of phrases.entries()) {
    parts.push(characters.slice(position, span[0]).join(""), ofPhrase(index, html("mark", { class: box ? "" : "absent" }, text)));
    position = span[1];
  }
  return [...parts, characters.slice(position).join("")];
}

function finding({ box, instances, presence, excluded, unchecked = [] }) {
  if (excluded) return "excluded by the text";
  const sure = unchecked.length ? `not checked: ${unchecked.join(" ")}` : `${percent(presence)} sure`;
  if (box) return `${instances.length > 1 ? `${instances.length} ` : ""}found · ${sure}`;
  return presence < 0.5 ? `absent · ${percent(1 - presence)} sure` : "below the threshold";
}

function phraseRow(phrase, index) {
  const { text, box } = phrase;
  return ofPhrase(
    index,
    html(
      "li",
      { tabindex: 0, class: box ? "" : "absent" },
      html("span", { class: "number" }, `${index + 1}`),
      html("span", { class: "name" }, text),
      html("span", { class: "quiet" }, finding(phrase)),
    ),
  );
}
