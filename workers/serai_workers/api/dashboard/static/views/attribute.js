// One attribute: its values across the fleet, and the nodes that have one of them or lack it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { badge, filter, heading, meter, muted, nodeLink, section, toolbar, valueOf } from "../parts.js";
import { href } from "../route.js";
import { NUMBER, pagedTable, WIDE } from "../table.js";

const NODES = [
  ["Node", (row) => nodeLink(row.name, row.id)],
  ["Status", (row) => badge(row.status)],
  ["Pool", (row) => row.pool],
  ["Value", (row) => valueOf(row.value), { kind: "wrap" }],
  ["Its probe says", (row) => (row.note ? muted(row.note) : null), WIDE],
];

export const tab = "attributes";
export const title = (data) => data.key;
export const load = ({ key, value, unset, page, q, valuespage, valuessort }) => get("attribute", { key, value, unset, page, q, valuespage, valuessort });

export function render(data, params) {
  const { key } = data;
  const chosen = params.unset ? null : params.value;
  const link = (value) =>
    h("a.choice", { href: href("attribute", { ...params, page: undefined, value, unset: value === null ? 1 : undefined }), "aria-current": value === chosen && "true" },
      valueOf(value),
    );
  const columns = [
    ["Value", ([value]) => link(value), { ...WIDE, sort: "value" }],
    ["Nodes", ([, count]) => number(count), { ...NUMBER, sort: "nodes" }],
    ["Share", ([value, count]) => meter(count / data.all, value === null ? "warn" : "accent")],
  ];
  const which = chosen === undefined ? "All nodes" : chosen === null ? "Nodes that lack it" : "Nodes with this value";
  return [
    heading(key, muted(`set on ${number(data.all - data.lacking)} of ${counted(data.all, "node")}, with ${counted(data.distinct, "value")}`)),
    h("div.columns.narrow-first",
      section("Values",
        toolbar(filter("Find a value")),
        pagedTable(columns, { ...data.values, rows: [...(data.lacking && !params.q ? [[null, data.lacking]] : []), ...data.values.rows] }, {
          key: ([value]) => JSON.stringify(value),
          name: "values",
          sorted: "nodes",
          none: params.q ? "No value matches" : "No nodes",
        }),
      ),
      section(which, pagedTable(NODES, data.nodes, { key: (row) => row.id, none: chosen === null ? "No node lacks it" : "No nodes" })),
    ),
  ];
}
