// Masks over the photo: a canvas for each phrase. Where masks overlap the smaller one shows, as in the download.

import { colourAt, html, ofPhrase } from "../elements.js";

const MAX_SIDE = 1000;
let painted = []; // The masks stay the same objects while the threshold slides.

export function drawMasks(layer, result) {
  const masks = (result?.phrases ?? []).flatMap(({ instances }, index) => instances.filter((one) => one.mask).map(({ mask }) => ({ mask, index })));
  if (masks.length === painted.length && masks.every(({ mask }, place) => mask === painted[place].mask)) return;
  painted = masks;
  const shapes = masks.map(({ mask, index }) => ({ index, ...shapeOf(mask) })).sort((a, b) => b.area - a.area);
  layer.replaceChildren(...[...new Set(masks.map(({ index }) => index))].map((index) => ofPhrase(index, canvasOf(index, shapes, result))));
}

const scaleOf = (width, height) => Math.min(1, MAX_SIDE / Math.max(width, height));

function canvasOf(index, shapes, { width, height }) {
  const scale = scaleOf(width, height);
  const canvas = html("canvas", { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: colourAt(index) });
  for (const shape of shapes) for (const strip of shape.strips) pen[shape.index === index ? "fillRect" : "clearRect"](...strip);
  return canvas;
}

// Its area in pixels, and the rectangles, one pixel wide, that cover it on a canvas.
function shapeOf({ size: [height, width], counts }) {
  const [scale, strips] = [scaleOf(width, height), []];
  let [end, area] = [0, 0];
  for (const [place, length] of runsOf(counts).entries()) {
    end += length;
    // Runs go down each column in turn, and every second one is inside the mask.
    for (let column = Math.floor((end - length) / height); place % 2 && column * height < end; column++) {
      const [top, bottom] = [Math.max(end - length - column * height, 0), Math.min(end - column * height, height)];
      strips.push([Math.floor(column * scale), top * scale, 1, (bottom - top) * scale]);
      area += bottom - top;
    }
  }
  return { area, strips };
}

// COCO's compressed run lengths. A number has five bits to a character, and the sixth says that more follow.
function runsOf(counts) {
  const runs = [];
  let [number, unit] = [0, 1];
  for (const character of counts) {
    const code = character.charCodeAt(0) - 48;
    [number, unit] = [number + (code & 31) * unit, unit * 32];
    if (code & 32) continue;
    runs.push(number - (code & 16 ? unit : 0) + (runs.length > 2 ? runs.at(-2) : 0));
    [number, unit] = [0, 1];
  }
  return runs;
}
