// Numbers, sizes and times as text.

import { h } from "./dom.js";

const NUMBER = new Intl.NumberFormat("en");
const ROUNDED = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

// The worker's clock minus the browser's, which may be wrong by minutes.
let skewS = 0;

export const setClock = (now) => (skewS = now - Date.now() / 1000);
export const number = (value) => NUMBER.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function scaled(value, base, units) {
  const power = Math.max(0, Math.min(Math.floor(Math.log(value) / Math.log(base)) || 0, units.length - 1));
  return `${ROUNDED.format(value / base ** power)} ${units[power]}`;
}

export const hertz = (mhz) => scaled(mhz, 1000, ["MHz", "GHz", "THz"]);
export const bytes = (mb) => scaled(mb, 1024, ["MiB", "GiB", "TiB", "PiB"]);

export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)}d ${hours % 24}h`;
  if (hours > 0) return `${hours}h ${minutes % 60}m`;
  return minutes > 0 ? `${minutes}m` : `${Math.max(0, Math.floor(seconds))}s`;
}

export const since = (time) => duration(Date.now() / 1000 + skewS - time);

export function ago(time) {
  const date = new Date(time * 1000);
  return h("time", { datetime: date.toISOString(), title: date.toString() }, `${since(time)} ago`);
}

/** Marks up the commands that the server's sentences put between backticks. */
export const withCode = (text) => text.split(/`((?:printf [^`]*\| )?serai [^`]*)`/).map((part, position) => (position % 2 ? h("code.command", part) : part));
