// A few nodes side by side.

import { get } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { badge, choices, empty, filter, heading, keyLink, muted, nodeLink, section, toolbar, valueOf } from "../parts.js";
import { hrefWith } from "../route.js";
import { table, WIDE } from "../table.js";

export const tab = "attributes";
export const title = () => "Compare nodes";
export const load = ({ nodes, q }) => get("compare", { nodes, q });

export function render({ nodes, problems, rows, others, full }, params) {
  const differing = rows.filter(([, values]) => new Set(values).size > 1);
  const ids = nodes.map((node) => node.id);
  const choose = (verb, node, chosen) => h("a", { href: hrefWith({ nodes: chosen.join(",") || undefined }) }, `${verb} `, h("span.name", node.name));
  const columns = [
    ["Attribute", ([key]) => keyLink(key)],
    ...nodes.map((node, position) => [nodeLink(node.name, node.id), ([, values]) => valueOf(values[position]), { kind: "wrap" }]),
  ];
  const candidates = [
    ["Node", (node) => choose("Add", node, [...ids, node.id]), WIDE],
    ["Status", (node) => badge(node.status)],
    ["Pool", (node) => node.pool],
  ];
  return [
    heading("Compare nodes"),
    toolbar(
      filter("Find a node to add"),
      h("div.choices", nodes.map((node) => choose("Remove", node, ids.filter((id) => id !== node.id)))),
    ),
    problems.map((problem) => h("p.problem", problem)),
    (params.q || nodes.length < 2) && section("Nodes to add",
      full ? empty("No more nodes fit: remove one first") : table(candidates, others.rows, { key: (node) => node.id, none: "No other node matches" }),
      !full && others.total > others.rows.length && muted(`and ${counted(others.total - others.rows.length, "more node")}`),
    ),
    nodes.length > 1 && section("Attributes",
      choices("Show", "show", [["", "Differences", differing.length], ["all", "All", rows.length]]),
      table(columns, params.show ? rows : differing, { key: ([key]) => key, none: "No attribute differs" }),
    ),
  ];
}
