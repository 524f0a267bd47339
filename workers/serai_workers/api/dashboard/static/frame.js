// What surrounds every view: the tabs, the state of the connection, and trouble with the cluster itself.

import { h, show } from "./dom.js";
import { counted, number, withCode } from "./format.js";
import { href } from "./route.js";
import { TABS } from "./tabs.js";

const NOTHING_KNOWN = { title: "", attention: 0, unserved: [], parked: 0, outage: "", stale: "" };

const state = { ...NOTHING_KNOWN, tab: "", link: "connecting", paused: false };
const capital = (word) => word[0].toUpperCase() + word.slice(1);

export const showSignedOut = () => showFrame({ ...NOTHING_KNOWN, title: "Sign in", link: "signed out" });

export function showFrame(changes) {
  const { tab, title, attention, paused, stale } = Object.assign(state, changes);
  const link = state.link !== "live" ? state.link : stale ? "offline" : paused ? "paused" : "live";
  document.title = `${attention ? `(${number(attention)}) ` : ""}${title} · serai`;
  document.body.dataset.link = link;
  show(document.getElementById("link"), capital(link));
  show(
    document.getElementById("tabs"),
    TABS.map(([name, label], position) =>
      h("a", { href: href(name), "aria-current": name === tab && "page" },
        label,
        position === 0 && attention > 0 && h("span.count", number(attention)),
      ),
    ),
  );
  show(document.getElementById("alerts"), alerts(state).map((alert) => h("p", alert)));
}

/** `outage` is why the event log cannot be read, and `stale` why the view could not. */
function alerts({ outage, stale, unserved, parked }) {
  if (outage || stale) return [`${outage || stale} What you see may be out of date; trying again.`];
  const names = new Intl.ListFormat("en", { type: "disjunction" }).format(unserved);
  const command = `serai worker ${unserved.length > 1 ? "NAME" : unserved[0]}`;
  return [
    unserved.length && withCode(`No ${names} worker is running: start one with \`${command}\`.`),
    parked && [`${counted(parked, "item")} kept failing. `, h("a", { href: href("queues") }, "See parked work")],
  ].filter(Boolean);
}
