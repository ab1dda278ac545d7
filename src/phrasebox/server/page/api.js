// An uploaded photo, and what can be asked about it.

import { Refusal, call } from "./http.js";

export class Scene {
  #content;
  #uploading = null;

  // `onUpload` hears when an upload starts and ends.
  constructor(file, onUpload) {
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

  // If the server has dropped the photo from its cache, or was started anew, it is uploaded again.
  async #ask(route, question) {
    const send = () => call(`v1/scenes/${this.id}/${route}`, question && { method: "POST", body: question });
    const askedId = this.id;
    try {
      return await send();
    } catch (refusal) {
      if (refusal.status !== 404) throw refusal;
      if (this.id === askedId) await this.upload();
      return send();
    }
  }

  ground = (question) => this.#ask("ground", question);
  picture = (question) => this.#ask("picture", question);
  photo = () => this.#ask("photo");
  forget = () => call(`v1/scenes/${this.id}`, { method: "DELETE" }).catch(() => {});
}

async function copyOf(file) {
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    throw new Refusal(0, "the photo's file cannot be read any more; choose the photo again");
  }
}
