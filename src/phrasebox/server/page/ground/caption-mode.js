// Grounding a caption. The server is asked at threshold 0, so that the slider needs no request. Spans count code points.

import { byId } from "../elements.js";
import { percent } from "../words.js";

const [field, slider] = ["caption", "threshold"].map(byId);

export const captionMode = {
  name: "ground",
  field,
  slider,
  pauseMs: 80,
  invitation: "Now type a caption.",
  thresholdLabel: () => percent(slider.valueAsNumber),

  // Null while there is nothing to ask.
  question() {
    const { value, selectionStart, selectionEnd } = field;
    const selected = value.slice(selectionStart, selectionEnd);
    if (!value.trim()) return null;
    if (!/[\p{L}\p{N}]/u.test(selected) || selected.trim() === value.trim()) return { caption: value };
    const start = [...value.slice(0, selectionEnd - selected.trimStart().length)].length;
    return { caption: value, selection: [start, start + [...selected.trim()].length] };
  },

  // Gives the request for the question, and what the page shows beside its result.
  async prepare({ caption, selection }, scene) {
    if (!selection) return { request: { caption, threshold: 0 } };
    // A text that is refused as a caption may still hold words that can be found.
    const alone = (text) => scene.ask("ground", { caption: text }).catch((refusal) => (refusal.status === 422 ? null : Promise.reject(refusal)));
    const words = [...caption].slice(...selection).join("");
    const [whole, part] = await Promise.all([alone(caption), alone(words)]);
    return { request: { caption, threshold: 0, spans: spansOf(selection, whole?.phrases ?? []) }, selected: { words, match: part?.match } };
  },

  // The result that the server would give at the slider's threshold.
  shown(result) {
    const phrases = result.phrases.map((phrase) => (phrase.presence >= slider.valueAsNumber && !phrase.excluded ? phrase : { ...phrase, box: null, instances: [] }));
    const rescored = (link) => ("score" in link && !(phrases[link.subject].box && phrases[link.object].box) ? { ...link, score: null } : link);
    return { ...result, phrases, relations: result.relations.map(rescored) };
  },

  picture: (request, scene) => scene.ask("picture", { ...request, threshold: slider.valueAsNumber }),

  summary({ phrases }, request) {
    if (!phrases.length) return "No phrase that names a visible thing.";
    const [found, excluded] = ["box", "excluded"].map((key) => phrases.filter((phrase) => phrase[key]).length);
    return `Found ${found} of ${phrases.length - excluded}${request.spans ? ", for the selected words" : ""}${excluded ? `; ${excluded} excluded` : ""}.`;
  },
};

// A selection that reaches into several of the caption's phrases asks for each. Any other is a phrase by itself.
function spansOf(selection, phrases) {
  const reached = phrases.map(({ span }) => span).filter(([start, end]) => start < selection[1] && end > selection[0]);
  return reached.length > 1 ? reached : [selection];
}
