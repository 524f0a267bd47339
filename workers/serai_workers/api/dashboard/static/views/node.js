// One node: what is wrong with it, its resource usage, its attributes and their history, and what runs on it.

import { actions } from "../actions.js";
import { allocationTable } from "../allocations.js";
import { get } from "../api.js";
import { chains } from "../chains.js";
import { h } from "../dom.js";
import { change } from "../events.js";
import { ago, withCode } from "../format.js";
import { badge, choices, facts, filter, heading, keyLink, muted, section, toolbar, usageStats, valueOf } from "../parts.js";
import { href } from "../route.js";
import { NUMBER, table, WIDE } from "../table.js";

const NOTES = [
  ["Probe", (note) => note.probe],
  ["Outcome", (note) => (note.failed ? badge("failed") : note.blocks_placement ? badge("faulty") : badge("skipped"))],
  ["Message", (note) => note.message, WIDE],
];
const HISTORY = [
  ["When", (event) => ago(event.time)],
  ["Change", (event) => (event.key ? [h("div", h("code", event.key)), change(event)] : event.type.replaceAll("-", " ")), WIDE],
];

export const tab = "fleet";
export const title = (data) => data.node.name;
export const load = ({ node, page, sort }) => get("node", { node, page, sort });

export function render(data, params, want) {
  const { node } = data;
  const words = (params.q ?? "").toLowerCase().split(/\s+/);
  const matches = (...texts) => words.every((word) => texts.join(" ").toLowerCase().includes(word));
  // The log leaves "attr." off its keys.
  const changedAt = new Map(data.history.toReversed().map((event) => [event.key, event.time]));
  const changed = (key) => changedAt.get(key.replace(/^attr\./, ""));
  const attributes = [
    ["Attribute", ([key]) => keyLink(key), { by: ([key]) => key }],
    ["Value", ([, value]) => valueOf(value), WIDE],
    ["Changed", ([key]) => changed(key) && ago(changed(key)), { ...NUMBER, by: ([key]) => changed(key) }],
  ];
  return [
    heading(node.name, badge(node.status), h("a.button", { href: href("compare", { nodes: node.id }) }, "Compare with…"), actions(data.actions)),
    facts([
      ["ID", h("code", node.id)],
      ["Pool", node.pool],
      ["Datacenter", node.datacenter],
      ["Class", node.class || muted("none")],
      ["Address", node.address],
      ["Runner", node.has_runner ? "yes" : (node.runner_trouble?.status ?? "none: its allocations stay pending")],
      node.fault && ["Takes no work", node.fault],
      node.fixes.length && ["Fix", withCode(node.fixes.join(". Also, "))],
      node.taints.length && ["Taints", node.taints.join(", ")],
      node.drain && ["Drain began", ago(node.drain.started_at)],
    ]),
    chains(want, { node: node.id }, `${node.status} ${node.fault}`),
    h("div.stats", usageStats(data.allocated)),
    node.notes.length > 0 && section("What its probes say", table(NOTES, node.notes, { key: (note) => `${note.probe} ${note.message}` })),
    toolbar(
      choices("Show", "show", [["", "Attributes", data.properties.length], ["allocations", "Allocations", data.allocations.total]]),
      !params.show && filter("Filter attributes and history"),
    ),
    params.show ? allocationTable(data.allocations, "job") : h("div.columns", { "data-key": "attributes" },
      section("Attributes", table(attributes, data.properties.filter((pair) => matches(...pair)), { key: ([key]) => key, name: "attributes", sorted: "attribute" })),
      section("History",
        table(HISTORY, data.history.filter((event) => matches(`attr.${event.key}`, event.old, event.new)), { key: (event) => event.index, none: "No changes" }),
      ),
    ),
  ];
}
