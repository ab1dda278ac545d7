// One photo in the page: its decisions, their history, and saving them.

import { stillOpen } from "./decisions.js";
import { api } from "./project.js";

const RETRY_MS = 2000;

export class Draft {
  #past = [];
  #future = [];
  #saved; // The decisions of `record.revision`.
  #sent = null; // Decisions that the server may or may not have. They are sent again before any newer ones.
  #saving = null;
  #timer;
  #onChange;
  #isHeld = false;
  #newer = null; // What came while it was held.
  refusal = null; // Why the last save failed.

  constructor(record, onChange) {
    this.#onChange = onChange;
    this.#adopt(record);
  }

  get isSaved() {
    return this.decisions === this.#saved && !this.#sent;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  get suggestions() {
    return stillOpen(this.decisions, [...this.record.suggestions, ...this.record.decided_suggestions]);
  }

  get marks() {
    return [...this.decisions.boxes, ...this.suggestions];
  }

  edit(decisions) {
    this.#past.push(this.decisions);
    this.#future = [];
    this.#show(decisions);
  }

  undo() {
    this.#step(this.#past, this.#future);
  }

  redo() {
    this.#step(this.#future, this.#past);
  }

  // Takes in what the server has now. What another tab has saved never replaces an edit that is not saved.
  receive(record) {
    const isNewer = record.revision > this.record.revision && this.isSaved;
    if (isNewer && this.#isHeld && record.file_stamp === this.record.file_stamp) this.#newer = record;
    else if (isNewer) this.#adopt(record);
    else if (record.revision === this.record.revision) this.record = record;
    this.#onChange(this);
  }

  // During a drag, the server's updates are held back. If one came, saving the edit gives a conflict.
  hold(isHeld) {
    const newer = isHeld ? null : this.#newer;
    this.#isHeld = isHeld;
    if (!newer) return;
    this.#newer = null;
    this.receive(newer);
  }

  // After a conflict. Either way, Undo brings back the version that lost.
  async settle(keepsMine) {
    const [record] = await api("records", { method: "POST", body: { ids: [this.record.id] } });
    const mine = this.decisions;
    this.#adopt(record);
    this.refusal = null;
    if (keepsMine) return this.edit(mine);
    this.#past.push(mine);
    this.#onChange(this);
  }

  // Settles when all is saved, or a save has failed.
  save() {
    return (this.#saving ??= this.#saveAll().finally(() => {
      this.#saving = null;
      this.#onChange(this);
    }));
  }

  async #saveAll() {
    clearTimeout(this.#timer);
    try {
      while (!this.isSaved) {
        const body = { revision: this.record.revision, decisions: (this.#sent ??= this.decisions) };
        this.record = await api(`photos/${this.record.id}`, { method: "PUT", body });
        [this.#saved, this.#sent] = [this.#sent, null];
      }
      this.refusal = null;
    } catch (refusal) {
      this.refusal = refusal;
      const isFinal = [409, 413, 422].includes(refusal.status);
      if (isFinal) this.#sent = null;
      else this.#timer = setTimeout(() => this.save(), RETRY_MS);
    }
  }

  #adopt(record) {
    this.record = record;
    this.decisions = this.#saved = record.decisions;
    [this.#past, this.#future] = [[], []];
  }

  #step(from, to) {
    if (!from.length) return;
    to.push(this.decisions);
    this.#show(from.pop());
  }

  #show(decisions) {
    this.decisions = decisions;
    this.save();
    this.#onChange(this);
  }
}
