// The search page. Each search is an entry in the browser's history, so Back returns to the one before.

import { byId } from "../elements.js";
import { onPhotoFile } from "../files.js";
import { keepFocus } from "../focus.js";
import { call, turns } from "../http.js";
import { addressed } from "../navigation.js";
import { reporter } from "../notice.js";
import "../repeats.js";
import { Scene } from "../scene.js";
import { counted } from "../words.js";
import { previews, showHits, showPicture, titleOf } from "./hits.js";
import { view } from "./viewer.js";

const TOPS = [24, 72, 200];
const INVITATION = "Describe the photos that you want, or search by a photo of your own.";
const searchTurn = turns();
const [reportPhoto, reportSearch] = [reporter(), reporter()];
const uploads = new Map(); // By a random key, since a scene's id is as good as its photo and stays out of the history.

// A query is {text}, or {like} with a `box` or without. `like` is {image, video, seconds, size}, or {upload, size}.
// `top` and `threshold` are as the route takes them.
function go(query) {
  history.pushState(query, "", query.text ? `#${new URLSearchParams({ text: query.text })}` : location.pathname);
  reportPhoto();
  search();
}

function send({ like, ...rest }) {
  const post = (source) => call("v1/search", { method: "POST", body: { top: TOPS[0], ...rest, ...source } });
  return like?.upload ? uploads.get(like.upload).scene.use((scene) => post({ scene })) : post({ image: like?.image });
}

function currentQuery() {
  const { text } = addressed();
  const query = history.state ?? (text?.trim() ? { text } : null);
  return query?.like?.upload && !uploads.has(query.like.upload) ? null : query; // An upload does not outlast a reload.
}

// `kept` hits are on the page already.
async function search(kept = 0) {
  const [query, isNewest] = [currentQuery(), searchTurn()];
  if (query) byId("text").value = query.text ?? "";
  showLike(query);
  showPending(query && "Searching…");
  let [hits, status] = [[], query ? "" : INVITATION];
  try {
    if (query) {
      const reply = await send(query);
      if (!isNewest()) return;
      hits = reply.hits.filter((hit) => !holds(hit, query.like));
      status = [summary(query, hits), reply.note].filter(Boolean).join(" ");
      offerMore(query, reply.hits.length, hits.length);
    }
    reportSearch();
  } catch (refusal) {
    if (!isNewest()) return;
    reportSearch(refusal, refusal.isPassing && (() => search()));
  }
  showPending(null);
  byId("status").textContent = status;
  showHits(hits, { onOpen: (hit) => open(likeOf(hit), hit.grounding), onLike: (hit) => goLike(likeOf(hit)) });
  if (kept) byId("hits").children[Math.min(kept, hits.length - 1)]?.firstChild.focus();
  else byId("scroller").scrollTop = 0;
}

function showPending(words) {
  document.body.classList.toggle("pending", Boolean(words));
  byId("hits").ariaBusy = Boolean(words);
  if (words) byId("status").textContent = words;
  if (words || !currentQuery()) byId("more").hidden = true;
}

function summary({ like, box, threshold }, hits) {
  const [count, noun] = [hits.length, hits.some((hit) => hit.video) ? "hit" : "photo"];
  const what = like ? ` ${box ? "with a thing like the box in" : "like"} ${nameOf(like)}` : "";
  if (!count) return like?.image ? `No other photo${what}.` : "";
  return threshold === 0 ? `The ${counted(count, `nearest ${noun}`)}, which may not fit.` : `The best ${counted(count, noun)}${what}.`;
}

// More hits while there may be some, and the nearest photos where there is none.
function offerMore(query, given, shown) {
  const top = query.top ?? TOPS[0];
  const next = given === top && TOPS.find((one) => one > top);
  const wider = next ? { top: next } : !shown && query.threshold !== 0 ? { threshold: 0 } : null;
  Object.assign(byId("more"), { hidden: !wider, textContent: next ? "Show more" : "Show the nearest photos" });
  byId("more").onclick = () => {
    history.replaceState({ ...query, ...wider }, "");
    search(shown);
  };
}

// Whether a hit is the photo that was searched by, or the run of that frame.
const holds = (hit, like) => (hit.video ? hit.video === like?.video && hit.start_seconds <= like.seconds && like.seconds <= hit.end_seconds : hit.image === like?.image);
const likeOf = ({ image, video, seconds, grounding: { width, height } }) => ({ image, video, seconds, size: { width, height } });
const nameOf = (like) => titleOf(like) ?? uploads.get(like.upload).name;
const urlOf = ({ image, upload }) => async (isWanted) => (upload ? uploads.get(upload).url : previews.urlOf(image, isWanted));
const open = (like, grounding) => view({ name: nameOf(like), size: like.size, urlOf: urlOf(like), grounding, onLike: (box) => goLike(like, box) });

function goLike(like, box) {
  go({ like, box });
  byId("like").focus();
}

function showLike(query) {
  const { like, box } = query ?? {};
  byId("like").hidden = !like;
  byId("like").onclick = () => open(like);
  if (like) showPicture(byId("like"), urlOf(like), box ? [{ box, index: 0 }] : [], like.size);
}

async function searchByFile(file) {
  const isNewest = searchTurn();
  reportPhoto();
  showPending("Reading the photo…");
  try {
    const scene = new Scene(file);
    await scene.upload();
    const [upload, url] = [String(Math.random()), URL.createObjectURL(await scene.ask("photo"))];
    uploads.set(upload, { scene, url, name: file.name });
    if (isNewest()) goLike({ upload, size: { width: scene.width, height: scene.height } });
  } catch (refusal) {
    if (!isNewest()) return;
    reportPhoto(refusal, refusal.isPassing && (() => searchByFile(file)));
    search();
  }
}

byId("query").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("text").value.trim();
  if (text) go({ text });
};
onPhotoFile(searchByFile);
keepFocus(() => byId("summary"));
window.onpopstate = () => search();
document.body.hidden = false;
byId("text").focus();
search();
