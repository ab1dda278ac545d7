// The project's photos, at three sizes.

import { Images } from "../images.js";
import { api } from "./project.js";

const SECONDS_FOR_IMAGE = 60;
const atSide = (side) => (id) => api(`photos/${id}/image`, { query: { side }, seconds: SECONDS_FOR_IMAGE });

export const thumbnails = new Images(atSide(400), 1000, 2);
export const previews = new Images(atSide(2048), 12, 2);
export const originals = new Images(atSide(8192), 1, 1);

// For a photo whose file has changed.
export function forgetImages(id) {
  for (const images of [thumbnails, previews, originals]) images.forget(id);
}
