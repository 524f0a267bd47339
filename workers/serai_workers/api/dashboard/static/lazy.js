// Slow answers, fetched one at a time after the view is shown. The last one stays up while the next is on its way.

import { get } from "./api.js";
import { queryOf } from "./route.js";

const MOST_KEPT = 200;

export class Lazy {
  #entries = new Map();
  #wanted = [];
  #round = 0;
  #busy = false;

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
    this.#work();
    return result;
  }

  expire() {
    this.#round += 1;
  }

  async #work() {
    if (this.#busy) return;
    this.#busy = true;
    try {
      for (let entry; (entry = this.#stalest()); this.onAnswer()) {
        entry.round = this.#round;
        entry.answer = await get(entry.name, entry.params).then(
          (value) => ({ value }),
          (error) => (entry.answer.value ? entry.answer : { error: error.message }),
        );
      }
    } finally {
      this.#busy = false;
    }
  }

  #stalest() {
    return this.#wanted.filter((entry) => entry.round < this.#round).sort((a, b) => a.round - b.round)[0];
  }
}
