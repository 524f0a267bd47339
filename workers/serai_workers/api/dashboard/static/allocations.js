// Allocations, as a table and as counts.

import { h } from "./dom.js";
import { ago, number } from "./format.js";
import { allocationLink, badge, jobLink, muted, nodeLink } from "./parts.js";
import { NUMBER, pagedTable, WIDE } from "./table.js";

const COUNTS = { running: "good", starting: "info", queued: "warn", unknown: "warn", failed: "bad", lost: "bad", complete: "plain" };

export function counts(summary) {
  const present = Object.entries(COUNTS).filter(([name]) => summary[name]);
  if (!present.length) return muted("none");
  return h("span.counts",
    h("span.stack", present.map(([name, tone]) => h(`span.${tone}`, { vars: { share: summary[name] } }))),
    present.map(([name]) => `${number(summary[name])} ${name}`).join(", "),
  );
}

export const allocationStatus = (row) =>
  h("span.run", badge(row.status), row.canary && badge("canary"), row.healthy === false && badge("unhealthy"));

/** `by` names the first column: "node" on a job's page, "job" on a node's. */
export const allocationTable = (page, by) =>
  pagedTable(
    [
      [by === "job" ? "Job" : "Node", (row) => (by === "job" ? jobLink(row.job) : nodeLink(row.node, row.node_id)), { sort: by }],
      ["Group", (row) => row.name],
      ["ID", (row) => allocationLink(row.id)],
      ["Status", allocationStatus, { sort: "status" }],
      ["Version", (row) => row.version, { ...NUMBER, sort: "version" }],
      ["CPU", (row) => row.cpu.text, { ...NUMBER, sort: "cpu" }],
      ["Memory", (row) => row.memory.text, { ...NUMBER, sort: "memory" }],
      ["Created", (row) => ago(row.created_at), { ...NUMBER, sort: "created" }],
      ["Latest", (row) => muted(row.note), WIDE],
    ],
    page,
    { key: (row) => row.id, none: "No allocations" },
  );
