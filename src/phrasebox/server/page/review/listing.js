// The photos that the filters and the search leave, in order. The grid shows them, and the arrows go through them.

import { byId, html } from "../elements.js";
import { turns } from "../http.js";
import { report } from "../notice.js";
import { counted } from "../words.js";
import { api, onProject, project } from "./project.js";

const SECONDS_FOR_SEARCH = 600; // The first one may download a model.
const [classFilter, stateFilter, order, search] = ["class-filter", "state-filter", "order", "search"].map(byId);
const listTurn = turns();
const listeners = [];
let found = null; // The last search's text and ids.

export let listed = [];

// `listener` gets true for a new list, and false for an update of the same one.
export const onListed = (listener) => listeners.push(listener);

export async function relist(isOther = false) {
  const isNewest = listTurn();
  const text = search.value.trim();
  try {
    let ids = await api("photos", { query: { class_id: classFilter.value, reviewed: stateFilter.value, order: order.value } });
    if (text) {
      byId("listed").textContent = "Searching…";
      const hits = found?.text === text ? found.ids : await api("search", { query: { text }, seconds: SECONDS_FOR_SEARCH });
      const allowed = new Set(ids);
      [found, ids] = [{ text, ids: hits }, hits.filter((id) => allowed.has(id))];
    }
    if (!isNewest()) return;
    listed = ids;
    if (isOther) report();
    for (const listener of listeners) listener(isOther);
  } catch (refusal) {
    if (!isNewest()) return;
    report(refusal);
  }
  byId("listed").textContent = listed.length ? counted(listed.length, "photo") : "No photo fits.";
}

export function listMostUseful() {
  [classFilter.value, stateFilter.value, order.value, search.value] = ["", "false", "useful", ""];
  return relist(true);
}

for (const filter of [classFilter, stateFilter, order]) filter.onchange = () => relist(true);
search.oninput = () => search.value || relist(true);
byId("filters").onsubmit = (event) => {
  event.preventDefault();
  relist(true);
};

onProject((before) => {
  search.hidden = !project.can_search;
  const names = ({ classes }) => JSON.stringify(classes.map(({ id, name }) => [id, name]));
  if (before && names(before) === names(project)) return;
  const chosen = classFilter.value;
  classFilter.replaceChildren(html("option", { value: "" }, "Any class"), ...project.classes.map(({ id, name }) => html("option", { value: id }, name)));
  classFilter.value = project.classes.some(({ id }) => String(id) === chosen) ? chosen : "";
  if (classFilter.value !== chosen) relist(true);
});
