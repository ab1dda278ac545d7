// Photos' pixels. They are fetched and not linked to, since a link cannot carry the token.

export class Images {
  #urls = new Map();
  #waiting = [];
  #free;

  // A browser has six connections to a server. `atOnce` leaves some of them to other calls.
  constructor(blobOf, capacity, atOnce) {
    Object.assign(this, { blobOf, capacity });
    this.#free = atOnce;
  }

  // The photo's blob URL, or null if it was no longer wanted when its turn came. Those that wait go in order.
  async urlOf(id, isWanted) {
    if (!this.#urls.has(id)) {
      if (this.#free) this.#free--;
      else await new Promise((resume) => this.#waiting.push(resume));
      try {
        if (!isWanted()) return null;
        if (!this.#urls.has(id)) this.#urls.set(id, this.#fetched(id));
        await this.#urls.get(id);
      } finally {
        if (this.#waiting.length) this.#waiting.shift()();
        else this.#free++;
      }
    }
    return this.#urls.has(id) ? this.#used(id) : this.urlOf(id, isWanted); // It may have been forgotten meanwhile.
  }

  forget(id) {
    this.#urls.get(id)?.then(URL.revokeObjectURL, () => {});
    this.#urls.delete(id);
  }

  async #fetched(id) {
    try {
      return URL.createObjectURL(await this.blobOf(id));
    } catch (refusal) {
      this.#urls.delete(id);
      throw refusal;
    }
  }

  #used(id) {
    const url = this.#urls.get(id);
    this.#urls.delete(id);
    this.#urls.set(id, url);
    for (const oldId of [...this.#urls.keys()].slice(0, -this.capacity)) this.forget(oldId);
    return url;
  }
}
