// Pools with their rollouts, and what has drifted from what was asked for.

import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, number, withCode } from "../format.js";
import { allocationLink, badge, filter, heading, jobLink, meter, muted, nodeLink, section, toolbar, valueOf, loading } from "../parts.js";
import { href } from "../route.js";
import { NUMBER, pagedTable, table, WIDE } from "../table.js";

const MAX_REASONS = 4;
const ROLLOUT_TONES = { complete: "good", running: "info", halted: "bad", incomplete: "warn", "not applied": "warn" };

const POOLS = [
  ["Pool", (pool) => [h("a.name", { href: href("fleet", { q: `pool:${pool.name}` }) }, pool.name), h("div.muted", pool.description)], { kind: "wrap", by: (pool) => pool.name }],
  ["Nodes", (pool) => number(pool.nodes), { ...NUMBER, by: (pool) => pool.nodes }],
  ["Down", (pool) => (pool.up < pool.nodes ? badge(number(pool.nodes - pool.up), "bad") : muted("0")), { ...NUMBER, by: (pool) => pool.nodes - pool.up }],
  ["Sysctls match on", matching],
  ["Rollout", rollout],
  ["Settings", settings, WIDE],
];
const ALLOCATIONS = [
  ["Job", (row) => jobLink(`${row.namespace}/${row.job_id}`)],
  ["Allocation", (row) => [allocationLink(row.allocation_id), muted(` ${row.group}`)]],
  ["Node", (row) => nodeLink(row.node, row.node_id)],
  ["The node now lacks", (row) => row.unmet.map((text) => h("div", withCode(text))), WIDE],
];
const SYSCTLS = [
  ["Node", (row) => nodeLink(row.node, row.node_id)],
  ["Pool", (row) => row.pool],
  ["Sysctl", (row) => h("code", row.key)],
  ["Wanted", (row) => valueOf(row.wanted)],
  ["Found", (row) => valueOf(row.found)],
  ["State", (row) => [badge(row.state), " ", muted(row.detail)], WIDE],
];

export const tab = "pools";
export const title = () => "Pools and drift";
export const load = ({ q, page }) => get("pools", { q, page });

export function render(data, params, want) {
  const { value, error } = want("drift", { q: params.q, page: params.driftpage });
  const none = (text) => (params.q ? "Nothing matches" : text);
  return [
    heading("Pools and drift"),
    table(POOLS, data.pools, { key: (pool) => pool.name, sorted: "pool" }),
    toolbar(filter("Filter drift")),
    section("Allocations on nodes that no longer suit them",
      value
        ? pagedTable(ALLOCATIONS, value.allocations, { key: (row) => row.allocation_id, name: "drift", none: none("No allocation has drifted") })
        : error ? h("p.problem", error) : loading("Holding each allocation against its node…"),
    ),
    section("Sysctls that differ from their pool's", pagedTable(SYSCTLS, data.sysctls, { key: (row) => `${row.node_id} ${row.key}`, none: none("No sysctl has drifted") })),
  ];
}

function matching(pool) {
  if (!Object.keys(pool.sysctls).length || !pool.up) return muted("–");
  return h("span.counts", meter(pool.matching / pool.up, pool.matching < pool.up ? "warn" : "good"), `${number(pool.matching)} of ${number(pool.up)}`);
}

function rollout({ rollout: progress }) {
  if (!progress) return muted("none");
  return [
    h("span.run", badge(progress.state, ROLLOUT_TONES[progress.state]), progress.reach),
    progress.reasons.slice(0, MAX_REASONS).map((reason) => h("p.reason.muted", reason)),
  ];
}

function settings({ sysctls, meta, taints, algorithm }) {
  const lines = [
    ...Object.entries(sysctls).map(([key, { value, source }]) => [h("code", `${key} = ${value}`), muted(` from ${source}`)]),
    ...Object.entries(meta).map(([key, value]) => [h("code", `meta.${key} = ${value}`), taints.includes(key) && muted(" taint")]),
    ...(algorithm ? [`scheduler algorithm: ${algorithm}`] : []),
  ];
  if (!lines.length) return muted("none");
  return h("details", h("summary", counted(lines.length, "setting")), lines.map((line) => h("div", line)));
}
