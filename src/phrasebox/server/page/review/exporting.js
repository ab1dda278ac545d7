// The dialog that starts an export, and offers the earlier ones.

import { byId, html } from "../elements.js";
import { counted, sentence } from "../words.js";
import { offerImported } from "./confirming.js";
import { ask } from "./dialogs.js";
import { downloadButton, start } from "./jobs.js";
import { project } from "./project.js";

const VAL_SHARE = 0.2;
const exportForm = byId("export-dialog").querySelector("form");

function showEarlier() {
  const numbers = Object.keys(project.exports).reverse();
  const complain = ({ message }) => (exportForm.querySelector("[role=alert]").textContent = sentence(message));
  byId("earlier-exports").hidden = !numbers.length;
  byId("export-list").replaceChildren(...numbers.map((number) => html("li", {}, downloadButton(number, `↓ ${project.exports[number]}.zip`, complain))));
}

function showExportChoices() {
  const { format, split, suggestions } = exportForm.elements;
  const { photos, reviewed, unchecked } = project.counts;
  const hasPlaceForSplits = "splits" in format.selectedOptions[0].dataset;
  split.disabled = !hasPlaceForSplits || project.has_splits || (suggestions.checked ? photos : reviewed) < 2;
  split.parentElement.hidden = project.has_splits;
  const held = suggestions.checked ? `all ${counted(photos, "photo")}, of which ${reviewed.toLocaleString("en")} reviewed` : `the ${counted(reviewed, "reviewed photo")}`;
  byId("export-note").textContent = [
    `It will hold ${held}${project.has_splits && hasPlaceForSplits ? ", in the splits that they came with" : ""}.`,
    unchecked && !suggestions.checked ? `Those reviewed before a class was added (${unchecked.toLocaleString("en")}) are left out if that class has boxes.` : "",
    "Its origins.csv says which boxes are the model’s.",
  ].join(" ");
}

byId("export").onclick = async () => {
  if (!(await offerImported())) return;
  showExportChoices();
  showEarlier();
  ask(byId("export-dialog"), ({ format, masks, suggestions, split }) =>
    start("exports", { format: format.value, masks: masks.checked, suggestions: suggestions.checked, val_share: split.checked && !split.disabled ? VAL_SHARE : null }),
  );
};
exportForm.onchange = ({ target }) => {
  const { format, split } = exportForm.elements;
  if (target === format) split.checked = format.value === "yolo"; // Its trainers do not start without val.
  showExportChoices();
};
