// One photo, large, from which to search further: by all of it, or by a box on it.

import { BoxPicker } from "../box-picker.js";
import { byId } from "../elements.js";
import { turns } from "../http.js";
import { drawMarks } from "../marks.js";
import { sentence } from "../words.js";

const [dialog, stage, photo] = ["viewer", "stage", "photo"].map(byId);
const photoTurn = turns();
let shown = null;
const picker = new BoxPicker(stage, () => leave(picker.inPixels(shown.size)));

// `size` is the photo's own. `onLike` gets a box in its pixels, or nothing for the whole photo.
export async function view({ name, size, urlOf, grounding = null, onLike }) {
  const isNewest = photoTurn();
  shown = { size, grounding, onLike };
  picker.set(null);
  photo.removeAttribute("src");
  stage.style.setProperty("--aspect", size.width / size.height);
  [byId("viewer-name").textContent, byId("viewer-note").textContent] = [name, "Drag a box around one thing to find more like it."];
  dialog.showModal();
  drawMarks(byId("marks"), grounding);
  try {
    const url = await urlOf(isNewest);
    if (isNewest()) photo.src = url;
  } catch (refusal) {
    if (isNewest()) byId("viewer-note").textContent = sentence(refusal.message);
  }
}

function leave(box) {
  dialog.close();
  shown.onLike(box);
}

byId("like-photo").onclick = () => leave();
byId("place-box").onclick = () => picker.placeByKeys();
byId("close").onclick = () => dialog.close();
new ResizeObserver(() => dialog.open && drawMarks(byId("marks"), shown.grounding)).observe(stage);
