// The result in words: the marked caption, the list of phrases and the list of relations.

import { byId, html, ofPhrase } from "./elements.js";

const percent = (probability) => `${Math.round(100 * probability)}%`;

export function showInWords(result) {
  const phrases = result?.phrases ?? [];
  byId("marked").replaceChildren(...(phrases.length ? markedCaption(result) : []));
  byId("phrases").replaceChildren(...phrases.map(phraseRow));
  byId("relations").replaceChildren(
    ...(result?.relations ?? []).map(({ subject, predicate, object }) =>
      html("li", {}, `${phrases[subject].text} → ${predicate} → ${phrases[object].text}`),
    ),
  );
}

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

function phraseRow({ text, box, instances, presence }, index) {
  const count = instances.length > 1 ? `${instances.length} found · ` : "";
  return ofPhrase(
    index,
    html(
      "li",
      { tabindex: 0, class: box ? "" : "absent" },
      html("span", { class: "number" }, `${index + 1}`),
      html("span", { class: "name" }, text),
      html("span", { class: "quiet" }, `${box ? count : "absent · "}${percent(presence)} present`),
    ),
  );
}
