// Every attribute in the fleet, with how many nodes have it and its commonest values.

import { get } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { choices, empty, filter, heading, keyLink, meter, muted, toolbar, valueOf } from "../parts.js";
import { href } from "../route.js";
import { NUMBER, pagedTable, WIDE } from "../table.js";

const KINDS = { missing: "Missing on some", differing: "Values differ" };

export const tab = "attributes";
export const title = () => "Attributes";
export const load = ({ q, show, sort, page }) => get("attributes", { q, show, sort, page });

export function render(data, params) {
  if (!data.nodes) {
    return [heading("Attributes"), empty("No node has joined yet", "`serai probe` prints what this machine would report.")];
  }
  const lacking = ({ key, nodes }) =>
    nodes < data.nodes ? h("a", { href: href("attribute", { key, unset: 1 }) }, number(data.nodes - nodes)) : muted("0");
  const columns = [
    ["Attribute", (row) => keyLink(row.key), { sort: "key" }],
    ["Set on", (row) => h("span.counts", meter(row.nodes / data.nodes), number(row.nodes)), { kind: "share", sort: "nodes" }],
    ["Lacking", lacking, { ...NUMBER, sort: "lacking" }],
    ["Values", (row) => number(row.values), { ...NUMBER, sort: "values" }],
    ["Commonest", commonest, WIDE],
  ];
  return [
    heading("Attributes", muted("What constraints can read, across all nodes"), h("a.button", { href: href("compare") }, "Compare nodes")),
    toolbar(
      filter("Filter, such as consul.grpc"),
      choices("Show", "show", [["", "All", data.named], ...data.kinds.map(([kind, count]) => [kind, KINDS[kind], count])]),
    ),
    pagedTable(columns, data.attributes, {
      key: (row) => row.key,
      sorted: "key",
      none: data.named ? "No attribute matches" : `No node has an attribute like “${params.q}”`,
    }),
  ];
}

function commonest({ key, nodes, values, commonest: pairs }) {
  if (values === nodes && nodes > pairs.length) return muted("another on each node");
  return h("span.run",
    pairs.map(([value, count]) => h("a.value", { href: href("attribute", { key, value }) }, valueOf(value), muted(`×${number(count)}`))),
  );
}
