// The project as the server last told of it: classes, counts, the lesson and the job.

import { call, onReconnect, pause, turns } from "../http.js";
import { reporter } from "../notice.js";

const SECONDS_FOR_STORE = 15;
const [BUSY_POLL_MS, IDLE_POLL_MS] = [300, 2000];
const listeners = [];
const stateTurn = turns();
const report = reporter();
let shownFault = null;
let isBack = false;
onReconnect(() => (isBack = true));

export let project = null;

// `listener` gets the state before, which is null the first time.
export const onProject = (listener) => listeners.push(listener);
export const classIndex = (id) => project.classes.findIndex((kind) => kind.id === id);
export const newestClass = () => Math.max(0, ...project.classes.map(({ number }) => number));
export const className = (id) => project.classes[classIndex(id)]?.name ?? "?";

// Each call names the project, so that a server with another project refuses it.
export function api(path, { query = {}, seconds = SECONDS_FOR_STORE, ...options } = {}) {
  const given = Object.entries({ ...query, project: project?.id }).filter(([, value]) => (value ?? "") !== "");
  return call(`v1/${path}?${new URLSearchParams(given)}`, { ...options, seconds });
}

export async function refreshProject() {
  const isNewest = stateTurn();
  let fault;
  try {
    const state = await api("project");
    fault = state.fault && `suggestions are held up: ${state.fault}`;
    const before = project;
    // After a lost connection everything catches up, even if the state is the same.
    if ((isNewest() || !before) && (isBack || JSON.stringify(state) !== JSON.stringify(before))) {
      isBack = false;
      project = state;
      for (const listener of listeners) listener(before);
    }
  } catch (refusal) {
    if (refusal.status === undefined) throw refusal;
    fault = refusal.message;
  }
  if (isNewest() && fault !== shownFault) report((shownFault = fault) && new Error(fault));
}

export async function followProject() {
  for (;;) {
    if (!document.hidden || !project) await refreshProject();
    for (let waited = 0; waited < (project?.job?.state === "running" ? BUSY_POLL_MS : IDLE_POLL_MS); waited += BUSY_POLL_MS) {
      await pause(BUSY_POLL_MS);
    }
  }
}
