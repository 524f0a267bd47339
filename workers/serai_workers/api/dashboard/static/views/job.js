// One job: what is wrong with it, its progress, its groups, its deployment, its allocations and its history.

import { actions } from "../actions.js";
import { allocationTable, counts } from "../allocations.js";
import { get } from "../api.js";
import { batch } from "../batch.js";
import { chains } from "../chains.js";
import { dependencyGraph } from "../dependency-graph.js";
import { h } from "../dom.js";
import { about } from "../events.js";
import { ago, counted, number } from "../format.js";
import { timeline, versions } from "../history.js";
import { jobStatus } from "../job-status.js";
import { badge, evaluationLink, facts, heading, jobLink, loading, meter, muted, section } from "../parts.js";
import { href } from "../route.js";
import { NUMBER, table, WIDE } from "../table.js";
import { EXPLAINED, why } from "../why.js";

const GROUPS = [
  ["Group", (group) => group.name],
  ["Count", (group) => (group.count === null ? "each node" : number(group.count)), NUMBER],
  ["Allocations", (group) => counts(group.counts)],
  ["Tasks", (group) => group.tasks.map((task) => h("div", task.name, muted(` ${task.driver}`)))],
  ["Constraints", (group) => constraints(group.constraints), WIDE],
];
const DEPLOYED = [
  ["Group", ([name]) => name],
  ["Healthy", ([, group]) => h("span.counts", meter(group.healthy / group.desired, "good"), `${number(group.healthy)} of ${number(group.desired)}`)],
  ["Placed", ([, group]) => number(group.placed), NUMBER],
  ["Unhealthy", ([, group]) => number(group.unhealthy), NUMBER],
  ["Unknown", ([, group]) => number(group.unknown), NUMBER],
  ["Canaries", ([, group]) => canaries(group), WIDE],
];
const EVALUATIONS = [
  ["ID", (row) => evaluationLink(row.id)],
  ["Status", (row) => badge(row.status)],
  ["Trigger", (row) => row.triggered_by],
  ["Placed", (row) => number(row.placed), NUMBER],
  ["Unplaced", (row) => number(row.unplaced), NUMBER],
  ["Created", (row) => ago(row.created_at)],
  ["Woken by", ({ woken_by: event }) => event && [muted(event.type.replaceAll("-", " ")), " ", about(event)], WIDE],
];

export const tab = "jobs";
export const title = (data) => data.job.id;
export const load = ({ job, page, sort, timelinepage }) => get("job", { job, page, sort, timelinepage });

export function render(data, params, want) {
  const { job, deployment, rollback_to: rollbackTo } = data;
  const scalable = data.groups.some((group) => group.actions.length);
  return [
    heading(job.id, jobStatus(job), actions(data.actions)),
    facts([
      ["Namespace", job.namespace],
      ["Type", job.type],
      ["Priority", job.priority],
      ["Pool", job.pool],
      ["Datacenters", data.datacenters.join(", ")],
      ["Version", job.version],
      ["Submitted", ago(job.submitted_at)],
      job.parent && ["Launched by", jobLink(job.parent)],
      job.launches && ["Launched", h("a", { href: href("jobs", { parent: job.job }) }, counted(data.children, "job"))],
    ]),
    // The timeline tells of each new version's replacements.
    chains(want, { job: job.job }, `${job.revision}`, ["replaced"]),
    (data.lacks || EXPLAINED.includes(job.status)) &&
      h("div.card", { "data-key": "why" }, why(want("why", { job: job.job }, `${job.revision} ${job.counts.queued} ${job.counts.unknown}`))),
    batchWork(job, want("batch", { job: job.job })),
    deployment && section("Deployment",
      h("div.toolbar",
        h("p.run",
          badge(deployment.status),
          `Version ${deployment.job_version}${rollbackTo === null ? "" : `, the rollback to version ${rollbackTo}`}: ${deployment.description}`,
          muted(deployment.id.slice(0, 8)),
        ),
        actions(deployment.actions),
      ),
      table(DEPLOYED, Object.entries(deployment.groups), { key: ([name]) => name }),
    ),
    section("Groups", table([...GROUPS, scalable && ["Actions", (group) => actions(group.actions)]], data.groups, { key: (group) => group.name })),
    !job.launches && section("Allocations", allocationTable(data.allocations, "node")),
    timeline(data.timeline),
    versions(data, params, want),
    section("Latest evaluations", table(EVALUATIONS, data.evaluations, { key: (row) => row.id, none: "No evaluations" })),
  ];
}

function batchWork(job, { value, error }) {
  if (value) return [value.progress && batch(job, value), value.graph && dependencyGraph(value.graph)];
  if (!job.launches && !job.type.endsWith("batch")) return null;
  return error ? h("p.problem", error) : loading("Counting its work…");
}

function constraints(all) {
  const implied = all.filter(([, block]) => block);
  return [
    all.filter(([, block]) => !block).map(([text]) => h("div", h("code", text))),
    implied.length > 0 && h("details",
      h("summary", `${number(implied.length)} implied`),
      implied.map(([text, block]) => h("div", h("code", text), muted(` by ${block}`))),
    ),
    !all.length && muted("none"),
  ];
}

function canaries(group) {
  if (!group.desired_canaries) return muted("none");
  return group.promoted ? "promoted" : `${group.healthy_canaries} of ${group.desired_canaries} healthy, not promoted`;
}
