// Counts, moments and commands as text. Sizes, shares and durations come from the server, which words them as the CLI does.

import { h } from "./dom.js";

const NUMBER = new Intl.NumberFormat("en");
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60], ["second", 1]];

// The worker's clock minus the browser's, which may be wrong by minutes.
let skewS = 0;

export const setClock = (now) => (skewS = now - Date.now() / 1000);
export const number = (value) => NUMBER.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** How long ago, in its largest unit. Pointing at it shows the time in the reader's own zone. */
export function ago(time) {
  const date = new Date(time * 1000);
  const elapsedS = Math.max(0, Date.now() / 1000 + skewS - time);
  const [unit, lengthS] = UNITS.find(([, length]) => elapsedS >= length) ?? UNITS.at(-1);
  return h("time", { datetime: date.toISOString(), title: date.toString() }, RELATIVE.format(-Math.floor(elapsedS / lengthS), unit));
}

/** Marks up the commands that the server's sentences put between backticks. */
export const withCode = (text) => text.split(/`((?:printf [^`]*\| )?serai [^`]*)`/).map((part, position) => (position % 2 ? h("code.command", part) : part));
