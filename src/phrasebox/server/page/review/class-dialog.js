// The dialog in which a class is made, changed or removed.

import { byId } from "../elements.js";
import { counted, sentence } from "../words.js";
import { ask, attempt } from "./dialogs.js";
import { saveAll } from "./drafts.js";
import { api, refreshProject } from "./project.js";

const dialog = byId("class-dialog");

function fill(title, note, { id, name = "", description = "", threshold = null }) {
  const fields = dialog.querySelector("form").elements;
  [fields.label.value, fields.description.value, fields.threshold.value] = [name, description, threshold === null ? "" : Number((100 * threshold).toPrecision(12))];
  [byId("class-title").textContent, byId("class-note").textContent] = [title, note];
  byId("remove-class").hidden = id === undefined;
}

const bodyOf = ({ label, description, threshold }) => ({
  name: label.value,
  description: description.value,
  threshold: threshold.value === "" ? null : Number((threshold.valueAsNumber / 100).toPrecision(12)),
});

export async function addClass(body) {
  const id = await api("classes", { method: "POST", body });
  await refreshProject();
  return id;
}

// The new class's id, or null if none was made.
export async function askForClass() {
  let id = null;
  fill("What is in this box?", "Any name will do for a class that has boxes to go by.", {});
  await ask(dialog, async (fields) => (id = await addClass(bodyOf(fields))));
  return id;
}

export async function editClass(kind) {
  const path = `classes/${kind.id}`;
  const counts = `It has ${counted(kind.boxes, "box", "boxes")} and ${counted(kind.examples, "example")}.`;
  fill("Class", kind.unreadable ? `${counts} Its words are not looked for. ${sentence(kind.unreadable)}` : counts, kind);
  byId("remove-class").onclick = () => attempt(dialog, () => saveAll().then(() => api(path, { method: "DELETE" })));
  await ask(dialog, (fields) => api(path, { method: "PUT", body: { ...bodyOf(fields), revision: kind.revision } }));
  await refreshProject();
}
