// One photo in the page: its decisions, their history, and saving them.

import { disputedLabels, missingBoxes, stillOpen } from "./decisions.js";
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
  theirs = null; // In a conflict, the record that the other tab has saved.
  isOverwritten = false; // Another tab has replaced the boxes that were edited here.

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
    const open = stillOpen(this.decisions, [...this.record.suggestions, ...this.record.decided_suggestions]);
    return [...open, ...missingBoxes(this.decisions, this.record.disagreements, open)];
  }

  get disputed() {
    return disputedLabels(this.decisions, this.record.disagreements);
  }

  get marks() {
    return [...this.decisions.boxes, ...this.suggestions];
  }

  // With `goesOn` it is one step of the history with the edit before.
  edit(decisions, goesOn = false) {
    if (!goesOn || !this.canUndo) this.#past.push(this.decisions);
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
    if (record.revision > this.record.revision) this.#receiveNewer(record);
    else if (record.revision === this.record.revision) this.record = record;
    this.#onChange(this);
  }

  #receiveNewer(record) {
    const isSameFile = record.file_stamp === this.record.file_stamp && !this.record.is_replaced;
    const replacesEdits = this.canUndo && JSON.stringify(record.decisions.boxes) !== JSON.stringify(this.record.decisions.boxes);
    if (!this.isSaved) this.theirs = this.refusal?.status === 409 ? record : null;
    else if (isSameFile && (replacesEdits || this.isOverwritten)) this.#giveWay(record, true);
    else if (isSameFile && this.#isHeld) this.#newer = record;
    else this.#adopt(record);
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
  settle(keepsMine) {
    const mine = this.decisions;
    this.#giveWay(this.theirs, false);
    if (!keepsMine) return this.#onChange(this);
    this.#past.pop();
    this.edit(mine);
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
      this.refusal = this.theirs = null;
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
    [this.refusal, this.theirs, this.isOverwritten] = [null, null, false];
  }

  #giveWay(record, isOverwritten) {
    const mine = this.isOverwritten ? this.#past[0] : this.decisions;
    this.#adopt(record);
    [this.#past, this.isOverwritten] = [[mine], isOverwritten];
  }

  #step(from, to) {
    if (!from.length) return;
    to.push(this.decisions);
    this.#show(from.pop());
  }

  #show(decisions) {
    [this.decisions, this.isOverwritten] = [decisions, false];
    this.save();
    this.#onChange(this);
  }
}
