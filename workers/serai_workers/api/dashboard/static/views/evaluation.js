// One evaluation: what caused it, what it decided, and what it could not place.

import { allocationTable } from "../allocations.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { about } from "../events.js";
import { ago, number, withCode } from "../format.js";
import { badge, evaluationLink, facts, heading, jobLink, muted, nodeLink, section } from "../parts.js";
import { href } from "../route.js";
import { NUMBER, table, WIDE } from "../table.js";

const KINDS = { place: "Place", stop: "Stop", in_place: "In place", destructive: "Replace", migrate: "Migrate", canary: "Canary", preemptions: "Evict", ignore: "Leave" };
const CHANGES = [
  ["Group", ([group]) => group, WIDE],
  ...Object.entries(KINDS).map(([kind, title]) => [title, ([, counts]) => number(counts[kind]), NUMBER]),
];
const FAILURES = [
  ["Group", (row) => row.group, { kind: "wrap" }],
  ["Unplaced", (row) => number(row.unplaced), NUMBER],
  ["Because", (row) => row.reasons.map((text) => h("div", withCode(text))), WIDE],
];

export const tab = "jobs";
export const title = (data) => `Evaluation ${data.evaluation.id.slice(0, 8)}`;
export const load = ({ evaluation, page, sort }) => get("evaluation", { evaluation, page, sort });

export function render(data) {
  const { evaluation, woken_by: event } = data;
  return [
    heading(title(data), badge(evaluation.status), h("a.button", { href: href("evaluations") }, "Latest evaluations")),
    facts([
      ["ID", h("code", evaluation.id)],
      ["Job", jobLink(evaluation.job)],
      ["Version", evaluation.job_version],
      ["Type", evaluation.type],
      ["Priority", evaluation.priority],
      ["Trigger", evaluation.triggered_by],
      ["Created", ago(evaluation.created_at)],
      evaluation.description && ["Outcome", evaluation.description],
      evaluation.node_id && ["Node", nodeLink(evaluation.node_id.slice(0, 8), evaluation.node_id)],
      evaluation.previous_eval && ["Follows", evaluationLink(evaluation.previous_eval)],
      evaluation.blocked_eval && ["The rest waits in", evaluationLink(evaluation.blocked_eval)],
      event && ["Woken by", [muted(event.type.replaceAll("-", " ")), " ", about(event)]],
    ]),
    data.kept.length > 0 && section("Kept version", data.kept.map((text) => h("p", text))),
    data.failures.length > 0 && section("What it could not place",
      table(FAILURES, data.failures, { key: (row) => row.group }),
      h("p", h("a", { href: href("job", { job: evaluation.job }) }, "The job's page"), " has what keeps it waiting now, and the fix."),
    ),
    data.changes.length > 0 && section("What it decided", table(CHANGES, data.changes, { key: ([group]) => group })),
    section("Allocations that it placed", allocationTable(data.allocations, "node")),
  ];
}
