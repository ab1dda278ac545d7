// The page's state, and what each action does to it.

import { Scene, example, health, useToken } from "./api.js";
import { byId } from "./elements.js";
import { drawMarks } from "./marks.js";
import { showInWords } from "./panel.js";

const TYPING_PAUSE_MS = 80;
const caption = byId("caption");
const threshold = byId("threshold");

let scene = null;
let answer = null; // The last question and its result, at threshold 0, so that the slider needs no request.
let asked = ""; // The newest question, as JSON.
let retry = null; // What to do again once a token is given.
let typingTimer;

// Returns a function that starts a turn. A turn can ask whether it is still the newest, and a late reply is dropped.
function turns() {
  let newest = 0;
  return () => {
    const own = ++newest;
    return () => own === newest;
  };
}
const photoTurn = turns();
const captionTurn = turns();

function report(refusal, again) {
  byId("problem").textContent = refusal ? `${refusal.message[0].toUpperCase()}${refusal.message.slice(1)}.` : "";
  if (refusal?.status === 401) {
    retry = again;
    byId("sign-in").hidden = false;
    byId("token").focus();
  }
}

// `fileOf` gives the file, perhaps after a download. A photo that is refused leaves the one before in place.
async function openPhoto(fileOf, suggestedCaption) {
  const isNewest = photoTurn();
  document.body.classList.add("busy");
  byId("status").textContent = "Reading the photo…";
  try {
    const opened = new Scene(await fileOf());
    await opened.upload();
    const preview = await opened.photo();
    if (!isNewest()) return void opened.forget();
    scene?.forget();
    [scene, answer, asked] = [opened, null, ""];
    URL.revokeObjectURL(byId("photo").src);
    byId("photo").src = URL.createObjectURL(preview);
    byId("stage").style.setProperty("--aspect", scene.width / scene.height);
    [byId("stage").hidden, byId("invitation").hidden] = [false, true];
    if (suggestedCaption) caption.value = suggestedCaption;
    ask();
  } catch (refusal) {
    if (!isNewest()) return;
    report(refusal, () => openPhoto(fileOf, suggestedCaption));
  }
  document.body.classList.remove("busy");
  render();
}

function currentQuestion() {
  const { value, selectionStart, selectionEnd } = caption;
  const selected = value.slice(selectionStart, selectionEnd);
  if (!/[\p{L}\p{N}]/u.test(selected) || selected.trim() === value.trim()) return { caption: value };
  const start = [...value.slice(0, selectionEnd - selected.trimStart().length)].length;
  return { caption: value, spans: [[start, start + [...selected.trim()].length]] };
}

async function ask() {
  const question = currentQuestion();
  if (!scene || JSON.stringify(question) === asked) return;
  asked = JSON.stringify(question);
  const isNewest = captionTurn();
  let [result, problem] = [null, null];
  try {
    if (question.caption.trim()) result = await scene.ground({ ...question, threshold: 0 });
  } catch (refusal) {
    problem = refusal;
  }
  if (!isNewest()) return;
  answer = result && { question, result };
  if (problem) asked = "";
  report(problem, ask);
  render();
}

function shownResult() {
  const judged = (phrase) => (phrase.presence >= threshold.valueAsNumber ? phrase : { ...phrase, box: null, instances: [] });
  return answer && { ...answer.result, phrases: answer.result.phrases.map(judged) };
}

function statusOf(result) {
  if (!result) return scene && !caption.value.trim() ? "Now type a caption." : "";
  if (!result.phrases.length) return "No phrase that names a visible thing.";
  const found = result.phrases.filter((phrase) => phrase.box).length;
  return `Found ${found} of ${result.phrases.length}${answer.question.spans ? ", for the selected words" : ""}.`;
}

function render() {
  const result = shownResult();
  drawMarks(byId("marks"), result);
  showInWords(result);
  byId("status").textContent = statusOf(result);
  byId("threshold-value").value = threshold.valueAsNumber.toFixed(2);
  byId("save-json").disabled = byId("save-picture").disabled = !result;
}

function light({ target }) {
  const index = target.closest?.("[data-phrase]")?.dataset.phrase;
  for (const element of document.querySelectorAll("[data-phrase]")) element.classList.toggle("lit", element.dataset.phrase === index);
}

function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function takeFile(event, files) {
  if (!files.length) return;
  event.preventDefault();
  const file = files[0];
  openPhoto(() => file);
}

for (const kind of ["input", "select", "selectionchange", "keyup", "pointerup"]) {
  caption.addEventListener(kind, () => {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(ask, TYPING_PAUSE_MS);
  });
}
for (const button of document.querySelectorAll(".example")) {
  button.onclick = () => openPhoto(() => example(button.dataset.name), button.dataset.caption);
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
byId("save-json").onclick = () => save(new Blob([JSON.stringify(shownResult(), null, 2)], { type: "application/json" }), "phrasebox.json");
byId("save-picture").onclick = () =>
  scene.picture({ ...answer.question, threshold: threshold.valueAsNumber }).then((blob) => save(blob, "phrasebox.png"), report);
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  useToken(byId("token").value.trim());
  byId("sign-in").hidden = true;
  retry?.();
};
new ResizeObserver(() => drawMarks(byId("marks"), shownResult())).observe(byId("stage"));

health().then((server) => {
  threshold.value = server.threshold;
  byId("threshold-value").value = server.threshold.toFixed(2);
}, report);
