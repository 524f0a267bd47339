// Loads slow results after the view is shown, one request at a time for each route.
// The last result stays on the page while the next is loading.

import { get, isRefusal } from "./api.js";
import { queryOf } from "./route.js";

const MAX_CACHED = 200;

export class LazyLoader {
  #entries = new Map();
  #wanted = [];
  #round = 0;
  #busy = new Set();

  constructor(onAnswer) {
    this.onAnswer = onAnswer;
  }

  /** Returns `{ value }`, `{ error }` or, until it has loaded, `{}`. A result is reused only for the same `version`. */
  want = (name, params = {}, version = "") => {
    const key = `${name}?${queryOf(params)}#${version}`;
    const entry = this.#entries.get(key) ?? { name, params, round: -1, answer: {} };
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (this.#entries.size > MAX_CACHED) this.#entries.delete(this.#entries.keys().next().value);
    this.#wanted.push(entry);
    return entry.answer;
  };

  /** Runs a view's `render`, and fetches what it wanted. */
  during(render) {
    this.#wanted = [];
    const result = render(this.want);
    for (const { name } of this.#wanted) this.#load(name);
    return result;
  }

  expire() {
    this.#round += 1;
  }

  async #load(name) {
    if (this.#busy.has(name)) return;
    this.#busy.add(name);
    try {
      for (let entry; (entry = this.#stalest(name)); this.onAnswer()) {
        entry.round = this.#round;
        entry.answer = await get(entry.name, entry.params).then(
          (value) => ({ value }),
          (error) => (entry.answer.value && !isRefusal(error) ? entry.answer : { error: error.message }),
        );
      }
    } finally {
      this.#busy.delete(name);
    }
  }

  #stalest(name) {
    const stale = this.#wanted.filter((entry) => entry.name === name && entry.round < this.#round);
    return stale.sort((a, b) => a.round - b.round)[0];
  }
}
