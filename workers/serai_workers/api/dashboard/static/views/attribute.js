// One attribute: its values across the fleet, and the nodes that have one of them or lack it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { badge, heading, meter, muted, nodeLink, section, valueOf } from "../parts.js";
import { href } from "../route.js";
import { NUMBER, pagedTable, table, WIDE } from "../table.js";

const NODES = [
  ["Node", (row) => nodeLink(row.name, row.id)],
  ["Status", (row) => badge(row.status)],
  ["Pool", (row) => row.pool],
  ["Value", (row) => valueOf(row.value), { kind: "wrap" }],
  ["Its probe says", (row) => muted(row.note), WIDE],
];

export const tab = "attributes";
export const title = (data) => data.key;
export const load = ({ key, value, unset, page }) => get("attribute", { key, value, unset, page });

export function render(data, params) {
  const { key } = data;
  const chosen = params.unset ? null : params.value;
  const link = (value) =>
    h("a.choice", { href: href("attribute", value === null ? { key, unset: 1 } : { key, value }), "aria-current": value === chosen && "true" },
      valueOf(value),
    );
  const columns = [
    ["Value", ([value]) => link(value), WIDE],
    ["Nodes", ([, count]) => number(count), NUMBER],
    ["Share", ([value, count]) => meter(count / data.all, value === null ? "warn" : "accent")],
  ];
  const which = chosen === undefined ? "All nodes" : chosen === null ? "Nodes that lack it" : "Nodes with this value";
  return [
    heading(key, muted(`set on ${number(data.all - data.lacking)} of ${counted(data.all, "node")}, with ${counted(data.distinct, "value")}`)),
    h("div.columns.narrow-first",
      section("Values",
        table(columns, [...(data.lacking ? [[null, data.lacking]] : []), ...data.values], { none: "No nodes" }),
        data.distinct > data.values.length && h("p.muted", `and ${counted(data.distinct - data.values.length, "rarer value")}`),
      ),
      section(which, pagedTable(NODES, data.nodes, { key: (row) => row.id, none: chosen === null ? "No node lacks it" : "No nodes" })),
    ),
  ];
}
