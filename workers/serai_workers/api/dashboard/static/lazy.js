// Slow answers, fetched after the view is shown, one of a kind at a time.
// The last answer stays up while the next is on its way.

import { get } from "./api.js";
import { queryOf } from "./route.js";

const MOST_KEPT = 200;

export class Lazy {
  #entries = new Map();
  #wanted = [];
  #round = 0;
  #busy = new Set();

  constructor(onAnswer) {
    this.onAnswer = onAnswer;
  }

  /** `{ value }`, `{ error }` or, until there is either, `{}`. `about` tells apart answers that must not stand in. */
  want = (name, params = {}, about = "") => {
    const key = `${name}?${queryOf(params)}#${about}`;
    const entry = this.#entries.get(key) ?? { name, params, round: -1, answer: {} };
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (this.#entries.size > MOST_KEPT) this.#entries.delete(this.#entries.keys().next().value);
    this.#wanted.push(entry);
    return entry.answer;
  };

  /** Runs a view's `render`, and fetches what it wanted. */
  during(render) {
    this.#wanted = [];
    const result = render(this.want);
    for (const { name } of this.#wanted) this.#work(name);
    return result;
  }

  expire() {
    this.#round += 1;
  }

  async #work(name) {
    if (this.#busy.has(name)) return;
    this.#busy.add(name);
    try {
      for (let entry; (entry = this.#stalest(name)); this.onAnswer()) {
        entry.round = this.#round;
        entry.answer = await get(entry.name, entry.params).then(
          (value) => ({ value }),
          (error) => (entry.answer.value ? entry.answer : { error: error.message }),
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
