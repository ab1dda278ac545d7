// Masks over the photo: a canvas for each phrase.

import { colourAt, html, ofPhrase } from "./elements.js";

const MAX_SIDE = 1000;
const canvases = new WeakMap(); // By a phrase's instances, which stay the same while the threshold slides.

export function drawMasks(layer, result) {
  const masked = [...(result?.phrases ?? []).entries()].filter(([, { instances }]) => instances.some((one) => one.mask));
  for (const [index, { instances }] of masked) {
    if (!canvases.has(instances)) canvases.set(instances, ofPhrase(index, painted(instances, result, colourAt(index))));
  }
  layer.replaceChildren(...masked.map(([, { instances }]) => canvases.get(instances)));
}

function painted(instances, { width, height }, colour) {
  const scale = Math.min(1, MAX_SIDE / Math.max(width, height));
  const canvas = html("canvas", { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: colour });
  for (const { mask } of instances.filter((one) => one.mask)) {
    let end = 0;
    for (const [index, length] of runsOf(mask.counts).entries()) {
      end += length;
      // Runs go down each column in turn, and every second one is inside the mask.
      for (let column = Math.floor((end - length) / height); index % 2 && column * height < end; column++) {
        const [top, bottom] = [Math.max(end - length - column * height, 0), Math.min(end - column * height, height)];
        pen.fillRect(Math.floor(column * scale), top * scale, 1, (bottom - top) * scale);
      }
    }
  }
  return canvas;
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
