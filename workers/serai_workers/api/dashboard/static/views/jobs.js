// Every job, of all namespaces.

import { counts } from "../allocations.js";
import { get } from "../api.js";
import { ago } from "../format.js";
import { badge, choices, empty, filter, heading, jobLink, muted, toolbar, withCounts } from "../parts.js";
import { NUMBER, pagedTable, WIDE } from "../table.js";

const COLUMNS = [
  ["Job", (row) => jobLink(row.job), { sort: "name" }],
  ["Status", (row) => badge(row.status), { sort: "status" }],
  ["Allocations", (row) => (row.launches ? muted("launches other jobs") : counts(row.counts)), WIDE],
  ["Type", (row) => row.type],
  ["Pool", (row) => row.pool],
  ["Priority", (row) => row.priority, { ...NUMBER, sort: "priority" }],
  ["Version", (row) => row.version, NUMBER],
  ["Submitted", (row) => ago(row.submitted_at), { sort: "submitted" }],
];

export const tab = "jobs";
export const title = () => "Jobs";
export const load = ({ q, status, sort, page }) => get("jobs", { q, status, sort, page });

export function render(data) {
  if (!data.all) {
    return [heading("Jobs"), empty("No jobs yet", "Write one with `serai job init` and start it with `serai job run example.nomad.hcl`.")];
  }
  return [
    heading("Jobs"),
    toolbar(filter("Filter by name, type or pool"), choices("Status", "status", withCounts(data.statuses))),
    pagedTable(COLUMNS, data.jobs, { key: (row) => row.job, sorted: "status", none: "No job matches" }),
  ];
}
