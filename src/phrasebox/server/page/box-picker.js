// One box on a photo, drawn by a drag or placed with the keys.

import { clamp } from "./boxes.js";
import { html, placed } from "./elements.js";

const MIN_PIXELS = 8;
const [STEP, SMALL_STEP] = [0.02, 0.004];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = "Arrows move the box, Shift and an arrow resize it, and Enter finds more like it.";

export class BoxPicker {
  #element = html("div", { class: "picked", tabindex: 0, role: "application", "aria-label": KEYS, title: KEYS, hidden: "" });
  #shown = null;
  #start = null;
  box = null; // The last one that was picked, in fractions of the photo.

  // It works while `stage`, which the photo fills, has the class "picking". `onPick` hears of each new `box`.
  constructor(stage, onPick) {
    Object.assign(this, { stage, onPick });
    stage.append(this.#element);
    stage.onpointerdown = (event) => {
      if (!stage.matches(".picking") || event.button) return;
      stage.setPointerCapture(event.pointerId);
      this.#start = event.isPrimary ? this.#pointOf(event) : null;
    };
    stage.onpointermove = (event) => this.#start && this.#show(this.#dragged(event) ?? this.box);
    stage.onpointerup = stage.onpointercancel = (event) => {
      const box = this.#start && event.type === "pointerup" && this.#dragged(event);
      this.#start = null;
      if (box) this.#pick(box);
      else this.#show(this.box);
    };
    this.#element.onkeydown = (event) => this.#press(event);
    this.#element.onblur = () => document.hasFocus() && !this.#start && this.#show(this.box);
  }

  inPixels = ({ width, height }) => this.box?.map((side, axis) => Math.round(side * (axis % 2 ? height : width)));

  set(box) {
    this.#show((this.box = box));
  }

  placeByKeys() {
    this.#show(this.box ?? [0.4, 0.4, 0.6, 0.6]);
    this.#element.focus();
  }

  #press(event) {
    const [way, box] = [ARROWS[event.key], this.#shown];
    if (!way && event.key !== "Enter") return;
    event.preventDefault();
    if (!way) return event.repeat || this.#pick(box);
    const step = way.map((sign) => sign * (event.altKey ? SMALL_STEP : STEP));
    const shift = step.map((wanted, axis) => clamp(wanted, event.shiftKey ? box[axis] - box[axis + 2] + STEP : -box[axis], 1 - box[axis + 2]));
    this.#show(box.map((side, place) => side + (event.shiftKey && place < 2 ? 0 : shift[place % 2])));
  }

  #pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => clamp(share, 0, 1));
  }

  // Null while it is too small to be meant.
  #dragged(event) {
    const [[x0, y0], [x1, y1]] = [this.#start, this.#pointOf(event)];
    const pixels = Math.min(Math.abs(x1 - x0) * this.stage.clientWidth, Math.abs(y1 - y0) * this.stage.clientHeight);
    return pixels < MIN_PIXELS ? null : [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  }

  #pick(box) {
    this.set(box);
    this.onPick();
  }

  #show(box) {
    this.#shown = box;
    this.#element.hidden = !box;
    if (box) placed(this.#element, box, { width: 1, height: 1 });
  }
}
