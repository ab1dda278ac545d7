// A photo that is chosen, dropped or pasted.

import { byId } from "./elements.js";

export function onPhotoFile(listener) {
  function take(event, files) {
    if (!files.length) return;
    event.preventDefault();
    listener(files[0]);
  }

  byId("choose").onclick = () => byId("file").click();
  byId("file").onchange = (event) => {
    take(event, event.target.files);
    event.target.value = ""; // So that the same file can be chosen again.
  };
  document.onpaste = (event) => {
    // Text copied from a document often comes with a picture of itself.
    if (!event.target.matches?.("textarea, input") || !event.clipboardData.getData("text")) take(event, event.clipboardData.files);
  };
  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = (event) => {
    document.body.classList.remove("dragging");
    take(event, event.dataTransfer.files);
  };
}
