// Reading something again and again, and knowing when that has fallen behind.

import { Refusal } from './api.js';

const PAUSE = 1000;
const LONGEST_PAUSE = 5000;
/** How much longer than the last one an answer may take, before what is shown counts as old. */
const SLACK = 3000;

/** @template T */
export class Feed {
  /** @type {T | undefined} */
  data;
  /** Why the last reading failed. @type {Refusal | undefined} */
  refusal;
  /** When `data` was asked for. */
  readAt = 0;
  /** When the reading that is under way was asked for. */
  askedAt = Infinity;
  #lateAt = Infinity;
  #timer = 0;
  #reading = new AbortController();
  #load;
  #patience;
  #onChange;

  /**
   * @param {(signal: AbortSignal, last: T | undefined) => Promise<T>} load
   * @param {number} patience How long one reading may take.
   * @param {() => void} onChange
   */
  constructor(load, patience, onChange) {
    this.#load = load;
    this.#patience = patience;
    this.#onChange = onChange;
  }

  get isLate() {
    return Date.now() > this.#lateAt;
  }

  /** Drops the reading that is under way, and starts another after `delay`. */
  refresh(delay = 0) {
    this.stop();
    if (!document.hidden) this.#timer = setTimeout(() => this.#read(), delay);
  }

  stop() {
    clearTimeout(this.#timer);
    this.#reading.abort();
    this.askedAt = Infinity;
  }

  forget() {
    this.data = this.refusal = undefined;
    this.#lateAt = Infinity;
  }

  async #read() {
    const { signal } = (this.#reading = new AbortController());
    const askedAt = (this.askedAt = Date.now());
    let data, refusal;
    try {
      data = await this.#load(AbortSignal.any([signal, AbortSignal.timeout(this.#patience)]), this.data);
    } catch (error) {
      refusal = error instanceof Refusal ? error : new Refusal('internal', String(error));
    }
    if (signal.aborted) return;
    // A view that is dear to make is asked for less often.
    const took = Math.min(Date.now() - askedAt, LONGEST_PAUSE);
    const pause = refusal ? PAUSE : Math.min(Math.max(PAUSE, 3 * took), LONGEST_PAUSE);
    this.refusal = refusal;
    if (!refusal) {
      [this.data, this.readAt] = [data, askedAt];
      this.#lateAt = Date.now() + pause + took + SLACK;
    }
    this.refresh(pause);
    this.#onChange();
  }
}
