// Where the photo lies on the stage: zoom and pan. Stage points are in screen pixels from the stage's corner.

import { clamp } from "../boxes.js";

const MARGIN = 12;
const MAX_ZOOM = 40;

export class Viewport {
  #size = [1, 1];
  #zoom = 1;
  #corner = [0, 0];
  #listeners = [];

  constructor(stage, frame) {
    Object.assign(this, { stage, frame });
    new ResizeObserver(() => this.#apply()).observe(stage);
  }

  get #room() {
    return [this.stage.clientWidth, this.stage.clientHeight];
  }

  // Screen pixels for one of the photo's.
  get scale() {
    return this.#zoom * Math.min(...this.#room.map((room, axis) => Math.max(1, room - 2 * MARGIN) / this.#size[axis]));
  }

  get middle() {
    return this.#room.map((room) => room / 2);
  }

  onChange(listener) {
    this.#listeners.push(listener);
  }

  fit(size = this.#size) {
    [this.#size, this.#zoom] = [size, 1];
    this.#apply();
  }

  pointOf({ clientX, clientY }) {
    const { left, top } = this.stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  toPhoto = (point) => point.map((value, axis) => (value - this.#corner[axis]) / this.scale);
  toStage = (point) => point.map((value, axis) => value * this.scale + this.#corner[axis]);

  // What lies under the stage point stays there.
  zoomBy(factor, point = this.middle) {
    const anchor = this.toPhoto(point);
    this.#zoom = clamp(this.#zoom * factor, 1, MAX_ZOOM);
    this.#corner = point.map((value, axis) => value - anchor[axis] * this.scale);
    this.#apply();
  }

  panBy(shift) {
    this.#corner = this.#corner.map((value, axis) => value + shift[axis]);
    this.#apply();
  }

  // Brings a point of the photo to the middle, unless it is in view.
  reveal(photoPoint) {
    const point = this.toStage(photoPoint);
    if (point.some((value, axis) => value < 0 || value > this.#room[axis])) this.panBy(point.map((value, axis) => this.middle[axis] - value));
  }

  #apply() {
    const shown = this.#size.map((side) => side * this.scale);
    this.#corner = this.#room.map((room, axis) => {
      const spare = room - shown[axis];
      return spare >= 2 * MARGIN ? spare / 2 : clamp(this.#corner[axis], spare - MARGIN, MARGIN);
    });
    const [left, top, width, height] = [...this.#corner, ...shown].map((value) => `${value}px`);
    Object.assign(this.frame.style, { left, top, width, height });
    for (const listener of this.#listeners) listener();
  }
}
