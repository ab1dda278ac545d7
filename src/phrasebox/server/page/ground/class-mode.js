// Detecting classes, by their names or by one example box. Classes compete for a thing above the threshold, so the
// server is asked again for each one.

import { byId } from "../elements.js";
import { counted, namesIn, percent } from "../words.js";

const [field, slider, tile] = ["classes", "class-threshold", "tile"].map(byId);
let isThresholdChosen = false; // Until then, a taught class keeps its own.
slider.addEventListener("input", () => (isThresholdChosen = true));

export const classMode = {
  name: "detect",
  field,
  slider,
  pauseMs: 250,
  invitation: "Now type classes, or drag a box.",
  thresholdLabel: ({ isTaught }) => (isTaught && !isThresholdChosen ? "Auto" : percent(slider.valueAsNumber)),

  // Null while there is nothing to ask. `box` is the example, in pixels, if there is one.
  question({ box, isTaught }) {
    const classes = box ? [{ name: "example", examples: [{ box }] }] : namesIn(field.value);
    if (!classes.length && !isTaught) return null;
    return { classes: classes.length ? classes : null, threshold: isThresholdChosen ? slider.valueAsNumber : null, tile: tile.checked };
  },

  prepare: (request) => ({ request }),
  shown: (result) => result,
  picture: (request, scene) => scene.ask("detect/picture", request),

  summary({ phrases }, { classes }) {
    const count = phrases.reduce((sum, { instances }) => sum + instances.length, 0);
    if (!classes?.[0].examples) return count ? `Found ${counted(count, "thing")}.` : "Found nothing. Try a lower threshold, or drag a box around one.";
    return count > 1 ? `Found ${count} with your example.` : "Found no other like it. A lower threshold or a tighter box may help.";
  },
};
