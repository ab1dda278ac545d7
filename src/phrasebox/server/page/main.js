// The page's state, and what each action does to it.

import { Scene } from "./api.js";
import { byId, download } from "./elements.js";
import { call, turns } from "./http.js";
import { drawMarks } from "./marks.js";
import { drawMasks } from "./masks.js";
import { report } from "./notice.js";
import { showInWords } from "./panel.js";
import { questionIn, spansOf } from "./question.js";
import { atThreshold } from "./threshold.js";

const TYPING_PAUSE_MS = 80;
const [caption, threshold, masks] = ["caption", "threshold", "masks"].map(byId);
const examples = [...document.querySelectorAll(".example")];
const [photoTurn, captionTurn] = [turns(), turns()];

let scene = null;
let isOpening = false;
let answer = null; // The newest request that was answered, and its result at threshold 0.
let asked = ""; // The newest question, as JSON.
let waitingFor = ""; // "boxes" or "masks", while the answer is not yet that of the page's question.
let typingTimer;

// `fileOf` gives the file, perhaps after a download. A photo that is refused leaves the one before in place.
async function openPhoto(fileOf, suggestedCaption) {
  const isNewest = photoTurn();
  isOpening = true;
  report();
  render();
  try {
    const opened = new Scene(await fileOf(), render);
    await opened.upload();
    const preview = await opened.photo();
    if (!isNewest()) return void opened.forget();
    scene?.forget();
    [scene, answer, asked] = [opened, null, ""];
    URL.revokeObjectURL(byId("photo").src);
    byId("photo").src = URL.createObjectURL(preview);
    byId("stage").style.setProperty("--aspect", scene.width / scene.height);
    [byId("stage").hidden, byId("invitation").hidden] = [false, true];
    const isTyped = caption.value.trim() && !examples.some((button) => button.dataset.caption === caption.value);
    if (suggestedCaption && !isTyped) caption.value = suggestedCaption;
    ask();
  } catch (refusal) {
    if (!isNewest()) return;
    report(refusal);
  }
  isOpening = false;
  render();
}

const currentQuestion = () => ({ ...questionIn(caption), masks: masks.checked });

async function ask() {
  const question = currentQuestion();
  if (!scene || JSON.stringify(question) === asked) return render();
  const isNewest = captionTurn();
  [asked, waitingFor] = [JSON.stringify(question), "boxes"];
  render();
  try {
    if (!question.caption.trim()) answer = null;
    else {
      for await (const step of answersTo(question, scene)) {
        if (!isNewest()) return;
        [answer, waitingFor] = [step, "masks"];
        if (question.masks) render();
      }
    }
    report();
  } catch (refusal) {
    if (!isNewest()) return;
    if (waitingFor === "boxes") answer = null;
    report(refusal);
  }
  waitingFor = "";
  render();
}

// Boxes first, since masks take far longer.
async function* answersTo({ caption, selection, masks }, askedScene) {
  const answered = async (request) => ({ request, result: await askedScene.ground({ ...request, threshold: 0 }) });
  const request = { caption };
  if (selection) {
    // A caption that is refused as a whole may still hold words that can be found.
    const whole = await answered(request).catch((refusal) => (refusal.status === 422 ? null : Promise.reject(refusal)));
    request.spans = spansOf(selection, whole?.result.phrases ?? []);
  }
  yield await answered(request);
  if (masks) yield await answered({ ...request, masks });
}

const shownResult = () => answer && atThreshold(answer.result, threshold.valueAsNumber);

function statusOf(result) {
  if (isOpening) return "Reading the photo…";
  if (!scene) return caption.value.trim() ? "Now choose a photo." : "";
  if (scene.isUploading) return "Sending the photo again…";
  if (waitingFor) return waitingFor === "masks" ? "Making masks…" : "Looking…";
  if (!result) return caption.value.trim() ? "" : "Now type a caption.";
  if (!result.phrases.length) return "No phrase that names a visible thing.";
  const found = result.phrases.filter((phrase) => phrase.box).length;
  return `Found ${found} of ${result.phrases.length}${answer.request.spans ? ", for the selected words" : ""}.`;
}

function render() {
  const result = shownResult();
  drawMasks(byId("mask-layer"), result);
  drawMarks(byId("marks"), result);
  showInWords(result);
  byId("threshold-value").value = threshold.valueAsNumber.toFixed(2);
  showProgress();
}

function showProgress() {
  const isPending = waitingFor === "boxes" || (scene !== null && JSON.stringify(currentQuestion()) !== asked);
  document.body.classList.toggle("busy", isOpening);
  document.body.classList.toggle("pending", isPending);
  byId("result").ariaBusy = isPending;
  byId("status").textContent = statusOf(shownResult());
  byId("save-json").disabled = byId("save-picture").disabled = !answer || isPending || waitingFor !== "";
}

function light({ target }) {
  const index = target.closest?.("[data-phrase]")?.dataset.phrase;
  for (const element of document.querySelectorAll("[data-phrase]")) element.classList.toggle("lit", element.dataset.phrase === index);
}

function takeFile(event, files) {
  if (!files.length) return;
  event.preventDefault();
  const file = files[0];
  openPhoto(() => file);
}

async function savePicture() {
  report();
  try {
    download(await scene.picture({ ...answer.request, threshold: threshold.valueAsNumber }), "phrasebox.png");
  } catch (refusal) {
    report(refusal);
  }
}

for (const kind of ["input", "select", "selectionchange", "keyup", "pointerup"]) {
  caption.addEventListener(kind, () => {
    if (kind === "pointerup" && !answer && !waitingFor) asked = ""; // A click in the field tries a failed question again.
    showProgress();
    clearTimeout(typingTimer);
    if (JSON.stringify(currentQuestion()) !== asked) typingTimer = setTimeout(ask, TYPING_PAUSE_MS);
  });
}
for (const button of examples) {
  button.onclick = () => openPhoto(() => call(`examples/${button.dataset.name}.jpg`), button.dataset.caption);
}
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = (event) => {
  takeFile(event, event.target.files);
  event.target.value = ""; // So that the same file can be chosen again.
};
document.onpaste = (event) => {
  // Text copied from a document often comes with a picture of itself.
  if (event.target !== caption || !event.clipboardData.getData("text")) takeFile(event, event.clipboardData.files);
};
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  document.body.classList.remove("dragging");
  takeFile(event, event.dataTransfer.files);
};
document.addEventListener("pointerover", light);
document.addEventListener("focusin", light);
threshold.oninput = render;
masks.onchange = ask;
byId("save-json").onclick = () => download(new Blob([JSON.stringify(shownResult(), null, 2)], { type: "application/json" }), "phrasebox.json");
byId("save-picture").onclick = savePicture;
new ResizeObserver(() => drawMarks(byId("marks"), shownResult())).observe(byId("stage"));

call("health").then((server) => {
  threshold.value = server.threshold;
  render();
}, report);
