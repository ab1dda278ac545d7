// Starts the page, and shows the grid or the photo that the address names.

import { byId } from "../elements.js";
import "../repeats.js";
import { counted } from "../words.js";
import { refreshCards } from "./cards.js";
import "./controls.js";
import { saveAll } from "./drafts.js";
import { editor, openPhoto } from "./editor.js";
import { addressedPhoto, focusPhoto } from "./focus.js";
import { showGrid } from "./grid.js";
import "./exporting.js";
import "./jobs.js";
import "./keys.js";
import { relist, updateList } from "./listing.js";
import "./pointer.js";
import { followProject, onProject, project } from "./project.js";
import "./saving.js";

async function route() {
  const lastId = editor.id;
  const id = addressedPhoto();
  [byId("grid-view").hidden, byId("photo-view").hidden] = [id !== null, id === null];
  openPhoto(id);
  // A photo may open late, while a name is being typed.
  if (!document.activeElement.matches("#photo-view button, #new-class")) focusPhoto();
  if (id !== null) return;
  showGrid(lastId);
  await saveAll().catch(() => {}); // What is not saved has a notice of its own.
  await relist();
  refreshCards();
}

function showCounts() {
  const { photos, reviewed, waiting } = project.counts;
  document.title = `${project.name} · phrasebox review`;
  byId("project-name").textContent = project.name;
  byId("counts").textContent = `${reviewed.toLocaleString("en")} of ${photos.toLocaleString("en")} reviewed`;
  byId("progress").value = reviewed / photos;
  byId("backlog").textContent = waiting && project.classes.length ? `Suggestions to come for ${counted(waiting, "photo")}…` : "";
}

onProject(async (before) => {
  showCounts();
  if (!before) {
    if (location.hash) await relist();
    window.onhashchange = route;
    return route();
  }
  refreshCards();
  updateList(editor.id !== null);
});
document.body.hidden = false;
followProject();
