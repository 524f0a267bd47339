// The fleet, as a map coloured by use and as a list.

import { get } from "../api.js";
import { h } from "../dom.js";
import { SHADES } from "../fleet-map.js";
import { number } from "../format.js";
import { badge, choices, empty, filter, heading, meter, muted, nodeLink, section, stat, toolbar, usageStats, usageTone, withCounts } from "../parts.js";
import { pagedTable } from "../table.js";

const usageColumn = (name, position) => [
  name,
  ({ allocated: { [position]: { value, text, amounts } } }) => h("span.counts", { title: amounts }, meter(value, usageTone(value)), text),
  { kind: "share", sort: name.toLowerCase() },
];
const COLUMNS = [
  ["Node", (row) => nodeLink(row.name, row.id), { sort: "name" }],
  ["Status", (row) => h("span", { title: row.fault || null }, badge(row.status)), { sort: "status" }],
  ["Pool", (row) => row.pool, { sort: "pool" }],
  ["Datacenter", (row) => row.datacenter, { sort: "datacenter" }],
  ["Class", (row) => row.class || muted("none"), { sort: "class" }],
  ...["CPU", "Memory", "Disk"].map(usageColumn),
];

let cached = {};

export const tab = "fleet";
export const title = () => "Fleet";

export async function load({ q, status, group, sort, page }) {
  const previous = cached;
  const data = await get("fleet", { q, status, group, sort, page, layout: previous.digest });
  cached = { digest: data.digest, layout: data.layout ?? previous.layout };
  return { ...data, layout: cached.layout };
}

export function render(data, params) {
  if (!data.all) {
    return [heading("Fleet"), empty("No node has joined yet", "Run `serai agent -join TOKEN` on a machine, with a token from `serai node token create`.")];
  }
  const labelled = { labelled: true };
  return [
    heading("Fleet", muted("What allocations have claimed of each node")),
    h("div.stats",
      stat("Nodes", number(data.cells.length), data.cells.length < data.all ? `of ${number(data.all)}` : "in the cluster"),
      usageStats(data.allocated),
    ),
    toolbar(filter("Filter by name or address, or pool:NAME"), choices("Status", "status", withCounts(data.statuses))),
    data.cells.length > 0 && h("div.card.map", { "data-key": "map" },
      h("div.toolbar",
        choices("Colour", "colour", [["fullest"], ["cpu", "CPU"], ["memory"], ["disk"]], labelled),
        choices("Group", "group", [["pool"], ["datacenter"], ["class"]], labelled),
        legend(),
      ),
      h("fleet-map", { data: { ...data.layout, cells: data.cells, averages: data.averages, colour: params.colour } }),
    ),
    section("Nodes", pagedTable(COLUMNS, data.nodes, { key: (row) => row.id, sorted: "name", none: "No node matches" })),
  ];
}

function legend() {
  const text = (most, position) => (most === 0 ? "idle" : most === Infinity ? `>${SHADES[position - 1]}%` : `≤${most}`);
  return h("div.legend",
    SHADES.map((most, position) => h("span", h("i", { vars: { tone: `var(--use-${position})` } }), text(most, position))),
    h("span", h("i.hollow", { vars: { tone: "var(--held)" } }), "draining, ineligible"),
    h("span", h("i.hollow.bad"), "down, faulty"),
  );
}
