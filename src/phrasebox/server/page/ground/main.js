// The page's state, and what each action does to it.

import { BoxPicker } from "../box-picker.js";
import { byId, download } from "../elements.js";
import { onPhotoFile } from "../files.js";
import { keepFocus } from "../focus.js";
import { call, turns } from "../http.js";
import { drawMarks } from "../marks.js";
import { addressed, goTo } from "../navigation.js";
import { report, reporter } from "../notice.js";
import "../repeats.js";
import { Scene } from "../scene.js";
import { captionMode } from "./caption-mode.js";
import { classMode } from "./class-mode.js";
import { drawMasks } from "./masks.js";
import { showInWords } from "./panel.js";

const modes = [captionMode, classMode];
const examples = [...document.querySelectorAll(".example")];
const [photoTurn, questionTurn] = [turns(), turns()];
const [reportPhoto, reportQuestion, reportServer] = [reporter(), reporter(), reporter()];
const picker = new BoxPicker(byId("stage"), ask);

let mode = captionMode;
let isTaught = false;
let scene = null;
let isOpening = false;
let answer = null; // The newest request that was answered, with its result.
let asked = "null"; // The newest question, as JSON.
let waitingFor = ""; // "boxes" or "masks", while the answer is not yet that of the page's question.
let typingTimer;

// `fileOf` gives the file, perhaps after a download. A photo that is refused leaves the one before in place.
async function openPhoto(fileOf, suggested = {}) {
  const isNewest = photoTurn();
  isOpening = true;
  reportPhoto();
  render();
  try {
    const opened = new Scene(await fileOf(), render);
    await opened.upload();
    const preview = await opened.ask("photo");
    if (!isNewest()) return void opened.forget();
    scene?.forget();
    scene = opened;
    showPhoto(preview);
    for (const { field } of modes) suggest(field, suggested[field.id]);
    askAnew();
  } catch (refusal) {
    if (!isNewest()) return;
    reportPhoto(refusal, refusal.isPassing && (() => openPhoto(fileOf, suggested)));
  }
  isOpening = false;
  render();
}

function showPhoto(preview) {
  URL.revokeObjectURL(byId("photo").src);
  byId("photo").src = URL.createObjectURL(preview);
  byId("stage").style.setProperty("--aspect", scene.width / scene.height);
  [byId("stage").hidden, byId("invitation").hidden] = [false, true];
  picker.set(null);
}

// An example's words give way to those of the next photo, and what a person typed stays.
function suggest(field, words = "") {
  if (!field.value.trim() || examples.some(({ dataset }) => dataset[field.id] === field.value)) field.value = words;
}

function currentQuestion() {
  const question = scene && mode.question({ box: picker.inPixels(scene), isTaught });
  return question && { ...question, masks: byId("masks").checked };
}

const isAsked = () => JSON.stringify(currentQuestion()) === asked;

function askAnew() {
  [answer, asked] = [null, ""];
  ask();
}

async function ask() {
  if (isAsked()) return render();
  const [question, isNewest] = [currentQuestion(), questionTurn()];
  [asked, waitingFor] = [JSON.stringify(question), "boxes"];
  render();
  try {
    if (!question) answer = null;
    else {
      for await (const step of answersTo(question, mode, scene)) {
        if (!isNewest()) return;
        [answer, waitingFor] = [step, "masks"];
        if (question.masks) render();
      }
    }
    reportQuestion();
  } catch (refusal) {
    if (!isNewest()) return;
    if (waitingFor === "boxes") answer = null;
    reportQuestion(refusal, refusal.isPassing && askAnew);
  }
  waitingFor = "";
  render();
}

// Boxes first, since masks take far longer.
async function* answersTo(question, { name, prepare }, askedScene) {
  const prepared = await prepare(question, askedScene);
  for (const masks of question.masks ? [false, true] : [false]) {
    const request = { ...prepared.request, masks };
    yield { ...prepared, request, result: await askedScene.ask(name, request) };
  }
}

const shownResult = () => answer && mode.shown(answer.result);

function status() {
  if (isOpening) return "Reading the photo…";
  if (!scene) return mode.field.value.trim() ? "Now choose a photo." : "";
  if (scene.isUploading) return "Sending the photo again…";
  if (waitingFor) return waitingFor === "masks" ? "Making masks…" : "Looking…";
  if (answer) return mode.summary(shownResult(), answer.request);
  return currentQuestion() ? "" : mode.invitation;
}

function render() {
  const result = shownResult();
  drawMasks(byId("mask-layer"), result);
  drawMarks(byId("marks"), result);
  showInWords(result, answer?.selected);
  showControls();
}

function showControls() {
  const isPending = waitingFor === "boxes" || !isAsked();
  document.body.classList.toggle("busy", isOpening);
  document.body.classList.toggle("pending", isPending);
  document.body.classList.toggle("with-example", Boolean(picker.box));
  byId("result").ariaBusy = isPending;
  byId("status").textContent = status();
  byId("save-json").disabled = byId("save-picture").disabled = !answer || isPending || waitingFor !== "";
  [byId("place-box").disabled, byId("clear-box").disabled] = [!scene, !picker.box];
  for (const { slider, thresholdLabel } of modes) slider.nextElementSibling.value = slider.ariaValueText = thresholdLabel({ isTaught });
}

function showMode() {
  mode = modes.find(({ name }) => name === addressed().mode) ?? captionMode;
  for (const { name } of modes) {
    byId(name).hidden = name !== mode.name;
    document.querySelector(`[data-mode=${name}]`).ariaCurrent = name === mode.name ? "page" : null;
  }
  byId("stage").classList.toggle("picking", mode === classMode);
  askAnew();
}

function askSoon() {
  showControls();
  clearTimeout(typingTimer);
  if (!isAsked()) typingTimer = setTimeout(ask, mode.pauseMs);
}

function light({ target }) {
  const index = target.closest?.("[data-phrase]")?.dataset.phrase;
  for (const element of document.querySelectorAll("[data-phrase]")) element.classList.toggle("lit", element.dataset.phrase === index);
}

async function savePicture() {
  report();
  try {
    download(await mode.picture(answer.request, scene), "phrasebox.png");
  } catch (refusal) {
    report(refusal);
  }
}

async function readDefaults() {
  try {
    const server = await call("health");
    // A slider follows its default only until it is moved.
    [captionMode.slider.defaultValue, classMode.slider.defaultValue] = [server.threshold, server.class_threshold];
    isTaught = server.is_taught;
    byId("search-link").hidden = byId("search-form").hidden = !server.has_index;
    if (isTaught) classMode.field.placeholder = "The classes that the model was taught";
    ask();
  } catch (refusal) {
    reportServer(refusal, readDefaults);
  }
}

function clearBox() {
  picker.set(null);
  askSoon();
}

for (const kind of ["input", "select", "selectionchange", "keyup", "pointerup"]) captionMode.field.addEventListener(kind, askSoon);
captionMode.slider.oninput = render;
classMode.slider.oninput = askSoon;
classMode.field.oninput = byId("clear-box").onclick = clearBox;
byId("place-box").onclick = () => picker.placeByKeys();
byId("masks").onchange = byId("tile").onchange = ask;
for (const button of examples) button.onclick = () => openPhoto(() => call(`examples/${button.dataset.name}.jpg`), button.dataset);
byId("save-json").onclick = () => download(new Blob([JSON.stringify(shownResult(), null, 2)], { type: "application/json" }), "phrasebox.json");
byId("save-picture").onclick = savePicture;
byId("search-form").onsubmit = (event) => {
  event.preventDefault();
  goTo("search", { text: event.target.elements.text.value });
};
onPhotoFile((file) => openPhoto(() => file));
document.addEventListener("pointerover", light);
document.addEventListener("focusin", light);
new ResizeObserver(() => drawMarks(byId("marks"), shownResult())).observe(byId("stage"));
keepFocus(() => byId("panel"));
window.onhashchange = showMode;
document.body.hidden = false;
showMode();
readDefaults();
