// The grid of photos. Only the rows in view exist, so its length costs nothing.

import { byId } from "../elements.js";
import { showCards } from "./cards.js";
import { listed, onListed } from "./listing.js";
import { api } from "./project.js";

const [CARD_WIDTH, NARROW_CARD_WIDTH, NAME_HEIGHT] = [210, 150, 22];
const SPARE_ROWS = 1;
const SCROLL_PAUSE_MS = 300;
const [scroller, grid] = ["scroller", "grid"].map(byId);
let [columns, rowHeight] = [1, 1];
let timer;

function layOut() {
  if (!grid.clientWidth) return;
  columns = Math.max(2, Math.floor(grid.clientWidth / (grid.clientWidth < 600 ? NARROW_CARD_WIDTH : CARD_WIDTH)));
  rowHeight = Math.round((0.75 * grid.clientWidth) / columns) + NAME_HEIGHT;
  const firstRow = Math.max(0, Math.floor(scroller.scrollTop / rowHeight) - SPARE_ROWS);
  const rows = Math.ceil(scroller.clientHeight / rowHeight) + 1 + 2 * SPARE_ROWS;
  const ids = listed.slice(firstRow * columns, (firstRow + rows) * columns);
  Object.assign(grid.style, {
    height: `${Math.ceil(listed.length / columns) * rowHeight}px`,
    paddingTop: `${firstRow * rowHeight}px`,
    gridTemplateColumns: `repeat(${columns}, minmax(0, 1fr))`,
    gridAutoRows: `${rowHeight}px`,
  });
  showCards(grid, ids);
  clearTimeout(timer);
  // Only a hint to the encoder, so a failure matters to nobody.
  timer = setTimeout(() => grid.clientWidth && api("upcoming", { method: "PUT", body: { ids } }).catch(() => {}), SCROLL_PAUSE_MS);
}

export function showGrid(photoId) {
  layOut();
  if (listed.includes(photoId)) scroller.scrollTop = (Math.floor(listed.indexOf(photoId) / columns) + 0.5) * rowHeight - scroller.clientHeight / 2;
  layOut();
  grid.querySelector(`[data-photo="${photoId}"]`)?.focus({ preventScroll: true });
}

scroller.onscroll = layOut;
new ResizeObserver(layOut).observe(scroller);
onListed((isOther) => {
  if (isOther) scroller.scrollTop = 0;
  layOut();
});
