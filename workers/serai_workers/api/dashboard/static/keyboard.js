// Single-key shortcuts. All that they do can also be reached with Tab and Enter.

import { href } from "./route.js";
import { TABS } from "./tabs.js";

const main = document.querySelector("main");
const press = (selector) => () => document.querySelector(selector)?.click();

function step(by) {
  const rows = [...main.querySelectorAll("tbody tr, article")].filter((row) => row.querySelector("a"));
  const at = rows.findLastIndex((row) => row.contains(document.activeElement));
  const row = rows[Math.max(0, Math.min(at + by, rows.length - 1))];
  row?.querySelector("a").focus();
  row?.scrollIntoView({ block: "nearest" });
}

/** Opens Compare: with the node whose link has focus, or whose page this is, if there is one. */
function compare() {
  const [, query] = [document.activeElement.hash ?? "", location.hash].find((hash) => hash.startsWith("#/node?"))?.split("?") ?? [];
  location.hash = href("compare", { nodes: new URLSearchParams(query).get("node") });
}

const ACTIONS = {
  ...Object.fromEntries(TABS.map(([name], position) => [position + 1, () => (location.hash = href(name))])),
  "/": () => main.querySelector("input")?.focus(),
  j: () => step(1),
  k: () => step(-1),
  "[": press("a[rel=prev]"),
  "]": press("a[rel=next]"),
  m: () => main.querySelector("fleet-map canvas")?.focus(),
  c: compare,
  p: press("#pause"),
  t: press("#theme"),
  "?": press("#help"),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("select, textarea")) return;
  if (event.target.matches("input:not([type=checkbox])")) {
    if (event.key === "Escape" || event.key === "Enter") main.focus({ preventScroll: true });
  } else if (Object.hasOwn(ACTIONS, event.key)) {
    event.preventDefault();
    ACTIONS[event.key]();
  }
});
document.getElementById("help").addEventListener("click", () => document.getElementById("keys").showModal());
document.getElementById("skip").addEventListener("click", () => main.focus());
