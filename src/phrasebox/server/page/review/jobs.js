// Teaching, checking the labels and exporting: starting them, their progress, and what they leave.

import { byId, download, html } from "../elements.js";
import { report } from "../notice.js";
import { counted, sentence } from "../words.js";
import { offerImported } from "./confirming.js";
import { saveAll } from "./drafts.js";
import { focusPhoto } from "./focus.js";
import { listBy, listed, relist } from "./listing.js";
import { api, onProject, project, refreshProject } from "./project.js";

const SECONDS_FOR_DOWNLOAD = 3600;
const NAMES = { teach: "Teaching", check: "The check", export: "The export" };
const notice = byId("job");
let watched = null; // The number of the job whose end this tab is to tell of.
let shown = "";

export async function start(path, body) {
  await saveAll();
  watched = (await api(path, { method: "POST", body })).number;
  report();
  await refreshProject();
  showJob(); // A quick job may have been seen to end before its number came, and then nothing has changed.
}

function showJob() {
  const { job } = project;
  if (job?.state === "running") watched = job.number;
  const isTold = job && job.number === watched && job.state !== "stopped" && !(job.kind === "teach" && job.state === "done");
  const key = isTold ? `${job.number} ${job.state}` : "";
  if (key !== shown) notice.replaceChildren(...(isTold ? partsOf(job) : []));
  [shown, notice.hidden] = [key, !isTold];
  if (job?.state !== "running") return;
  notice.querySelector("p").textContent = `${job.activity}…${job.total ? ` ${job.done + 1} of ${job.total.toLocaleString("en")}` : ""}`;
  notice.querySelector("button").disabled = !job.can_stop;
  if (job.total) notice.querySelector("progress").value = job.done / job.total;
  else notice.querySelector("progress").removeAttribute("value");
}

function dismiss() {
  watched = null;
  showJob();
}

function partsOf(job) {
  const row = (...parts) => html("div", { class: "row" }, ...parts);
  if (job.state === "running") {
    return [html("p", {}), row(html("progress", {}), html("button", { onclick: () => api("job", { method: "DELETE" }).catch(report) }, "Stop"))];
  }
  const close = html("button", { onclick: dismiss }, "Close");
  if (job.fault) return [html("p", { class: "bad" }, `${NAMES[job.kind]} failed. ${sentence(job.fault)}`), row(close)];
  if (job.kind === "check") return [html("p", {}, checkOutcome()), row(close)];
  const { number, photos, folder, warnings } = job.export;
  return [
    html("p", {}, `Exported ${counted(photos, "photo")} to `, html("code", {}, folder)),
    ...warnings.map((warning) => html("p", { class: "quiet" }, sentence(warning))),
    row(downloadButton(number, "Download ZIP", report), close),
  ];
}

function checkOutcome() {
  const { disputed, labelled } = project.counts;
  if (!disputed) return `The model has no clear doubt about any of the ${counted(labelled, "labelled photo")}.`;
  return `The model doubts ${disputed.toLocaleString("en")} of ${counted(labelled, "photo")}. A “?” marks a box that may be wrong, and dashes one that may be missing.`;
}

export function downloadButton(number, words, complain) {
  async function onclick({ currentTarget: button }) {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = true;
    try {
      download(await api(`exports/${number}`, { seconds: SECONDS_FOR_DOWNLOAD }), `${project.name}-${project.exports[number]}.zip`);
    } catch (refusal) {
      complain(refusal);
    }
    button.ariaBusy = false;
  }
  return html("button", { type: "button", onclick }, words);
}

function showLesson() {
  const { lesson, counts, job } = project;
  const newer = lesson ? counts.reviewed - lesson.reviewed : 0;
  byId("lesson-note").textContent = lesson
    ? `Taught on ${counted(lesson.photos, "photo")}${newer > 0 ? `; ${newer.toLocaleString("en")} more reviewed since` : ""}.`
    : "Review a few photos, then press Teach.";
  byId("most-useful").disabled = !lesson || counts.reviewed === counts.photos;
  byId("teach").disabled = byId("export").disabled = job?.state === "running";
  byId("check").disabled = job?.state === "running" || !counts.labelled;
}

byId("teach").onclick = async () => {
  focusPhoto();
  if (await offerImported()) start("teach").catch(report);
};
byId("most-useful").onclick = async () => {
  await saveAll().then(() => listBy("useful", "false"), report);
  location.hash = listed[0] ?? "";
};
byId("check").onclick = () =>
  start("check").then(() => {
    location.hash = "";
    listBy("disagreement");
  }, report);
byId("order").addEventListener("change", ({ target }) => {
  if (target.value === "disagreement" && !project.is_checked && project.job?.state !== "running") start("check").catch(report);
});
onProject((before) => {
  const isNewlyDone = before && project.job?.state === "done" && JSON.stringify(before.job) !== JSON.stringify(project.job);
  if (isNewlyDone && project.job.kind === "check" && byId("order").value === "disagreement") relist(true);
});
onProject(showJob);
onProject(showLesson);
