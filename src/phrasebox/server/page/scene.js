// An uploaded photo, and what can be asked about it.

import { call } from "./http.js";

export class Scene {
  #content;
  #uploading = null;

  // `onUpload` hears when an upload starts and ends.
  constructor(file, onUpload = () => {}) {
    this.#content = file;
    this.onUpload = onUpload;
  }

  get isUploading() {
    return this.#uploading !== null;
  }

  // Calls that find the scene gone all wait for one upload.
  upload() {
    this.#uploading ??= this.#send().finally(() => {
      this.#uploading = null;
      this.onUpload();
    });
    this.onUpload();
    return this.#uploading;
  }

  async #send() {
    const body = new FormData();
    body.append("image", this.#content);
    try {
      Object.assign(this, await call("v1/scenes", { method: "POST", body }));
    } catch (refusal) {
      if (!refusal.status) await copyOf(this.#content.slice(0, 1)); // A browser blames the network for a file that is gone.
      throw refusal;
    }
    this.#content = await copyOf(this.#content); // The file may have moved by the next upload.
  }

  // `send` gets its id. If the server has dropped the photo from its cache, or was started anew, it is uploaded again.
  async use(send) {
    const askedId = this.id;
    try {
      return await send(askedId);
    } catch (refusal) {
      if (refusal.status !== 404) throw refusal;
      if (this.id === askedId) await this.upload();
      return send(this.id);
    }
  }

  ask = (route, body) => this.use((id) => call(`v1/scenes/${id}/${route}`, body && { method: "POST", body }));
  forget = () => call(`v1/scenes/${this.id}`, { method: "DELETE" }).catch(() => {});
}

async function copyOf(file) {
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    throw new Error("the photo's file cannot be read any more; choose the photo again");
  }
}
