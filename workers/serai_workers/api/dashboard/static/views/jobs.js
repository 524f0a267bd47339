// Every job, of all namespaces.

import { counts } from "../allocations.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { ago } from "../format.js";
import { jobStatus } from "../job-status.js";
import { choices, empty, filter, heading, jobLink, muted, picker, toolbar, withCounts } from "../parts.js";
import { hrefWith } from "../route.js";
import { NUMBER, pagedTable, WIDE } from "../table.js";

const columns = (troubles) => [
  ["Job", (row) => jobLink(row.job), { sort: "name" }],
  ["Status", (row) => jobStatus(row, troubles?.jobs[row.job]), { sort: "status" }],
  ["Allocations", (row) => (row.launches ? muted("launches other jobs") : counts(row.counts)), WIDE],
  ["Type", (row) => row.type],
  ["Pool", (row) => row.pool],
  ["Priority", (row) => row.priority, { ...NUMBER, sort: "priority" }],
  ["Version", (row) => row.version, NUMBER],
  ["Submitted", (row) => ago(row.submitted_at), { ...NUMBER, sort: "submitted" }],
];

export const tab = "jobs";
export const title = () => "Jobs";
export const load = ({ q, namespace, type, pool, status, parent, outcome, sort, page }) =>
  get("jobs", { q, namespace, type, pool, status, parent, outcome, sort, page });

export function render(data, { parent, outcome }, want) {
  if (!data.all) {
    return [heading("Jobs"), empty("No jobs yet", "Write one with `serai job init` and start it with `serai job run example.nomad.hcl`.")];
  }
  return [
    heading("Jobs",
      (parent || outcome) && [
        h("span", parent ? ["Runs of ", jobLink(parent)] : "Those", outcome && ` that ended as ${outcome}`),
        h("a.button", { href: hrefWith({ parent: undefined, outcome: undefined }) }, "Show all"),
      ],
    ),
    toolbar(
      filter("Filter by name, type or pool"),
      picker("Namespace", "namespace", withCounts(data.namespaces)),
      picker("Type", "type", withCounts(data.types)),
      picker("Pool", "pool", withCounts(data.pools)),
      choices("Status", "status", withCounts(data.statuses)),
    ),
    pagedTable(columns(want("troubles").value), data.jobs, { key: (row) => row.job, sorted: "status", none: "No job matches" }),
  ];
}
