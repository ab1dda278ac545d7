// The photos that the filters and the search leave, in order. The grid shows them, and the arrows go through them.

import { byId, html } from "../elements.js";
import { turns } from "../http.js";
import { reporter } from "../notice.js";
import { counted } from "../words.js";
import { api, onProject, project } from "./project.js";

const SECONDS_FOR_SEARCH = 600; // The first one may download a model.
const filters = ["class-filter", "state-filter", "order", "search"].map(byId);
const [classFilter, stateFilter, order, search] = filters;
const listTurn = turns();
const report = reporter();
const listeners = [];
const storage = navigator.cookieEnabled ? sessionStorage : null; // A browser that blocks cookies throws at its name.
let applied = null; // The filters' values of the newest list. A sentence counts only once it is entered.
let pending = null; // An update waits for it, since it would make its reply a late one.
let hasFailed = false;
let found = null; // The last search's text and ids.

export let listed = [];

// `listener` gets true for a new list, and false for an update of the same one.
export const onListed = (listener) => listeners.push(listener);

export const relist = (isOther = false) => (pending = list(isOther, (ids) => ids));

// While suggestions arrive, or after a lost connection. Photos keep their order, so that none moves from under the
// pointer, and with a photo open none leaves, so that the arrows still lead back.
export async function updateList(isPhotoOpen) {
  await pending;
  const [class_id, reviewed, by] = applied ?? [];
  if (listed.length && !class_id && (isPhotoOpen || !reviewed) && !hasFailed) return;
  list(false, (ids) => {
    if (hasFailed || (by === "name" && !isPhotoOpen)) return ids;
    const fitting = new Set(ids);
    return [...new Set([...listed.filter((id) => isPhotoOpen || fitting.has(id)), ...ids])];
  });
}

async function list(isOther, merged) {
  const isNewest = listTurn();
  if (isOther || !applied) applied = filters.map(({ value }) => value.trim());
  storage?.setItem(project.id, JSON.stringify(applied));
  const [class_id, reviewed, by, text] = applied;
  try {
    let ids = await api("photos", { query: { class_id, reviewed, order: by } });
    if (text) {
      if (found?.text !== text) byId("listed").textContent = "Searching…";
      const hits = found?.text === text ? found.ids : await api("search", { query: { text }, seconds: SECONDS_FOR_SEARCH });
      const allowed = new Set(ids);
      [found, ids] = [{ text, ids: hits }, hits.filter((id) => allowed.has(id))];
    }
    if (!isNewest()) return;
    [listed, hasFailed] = [merged(ids), false];
    report();
    for (const listener of listeners) listener(isOther);
  } catch (refusal) {
    if (!isNewest()) return;
    hasFailed = refusal.isPassing;
    report(refusal);
  }
  byId("listed").textContent = listed.length ? counted(listed.length, "photo") : "No photo fits.";
}

// All photos, or with "false" those to review, in that order.
export function listBy(by, reviewed = "") {
  [classFilter.value, stateFilter.value, order.value, search.value] = ["", reviewed, by, ""];
  return relist(true);
}

for (const filter of [classFilter, stateFilter, order]) filter.onchange = () => relist(true);
search.oninput = () => search.value || relist(true);
byId("filters").onsubmit = (event) => {
  event.preventDefault();
  relist(true);
};

onProject((before) => {
  for (const filter of filters) filter.disabled = false;
  search.hidden = !project.can_search;
  const names = ({ classes }) => JSON.stringify(classes.map(({ id, name }) => [id, name]));
  if (before && names(before) === names(project)) return;
  const kept = before ? [classFilter.value] : (JSON.parse(storage?.getItem(project.id) ?? null) ?? [""]); // A reload keeps them.
  classFilter.replaceChildren(html("option", { value: "" }, "Any class"), ...project.classes.map(({ id, name }) => html("option", { value: id }, name)));
  for (const [place, value] of kept.entries()) filters[place].value = value;
  if (!project.can_search) search.value = "";
  if (classFilter.selectedIndex >= 0) return;
  classFilter.value = "";
  if (before) relist(true);
});
