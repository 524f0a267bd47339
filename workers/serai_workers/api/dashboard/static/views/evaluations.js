// The latest evaluations, of all jobs.

import { get } from "../api.js";
import { ago, number } from "../format.js";
import { badge, evaluationLink, heading, jobLink, muted } from "../parts.js";
import { NUMBER, table, WIDE } from "../table.js";

const COLUMNS = [
  ["Evaluation", (row) => evaluationLink(row.id)],
  ["Job", (row) => jobLink(row.job), { ...WIDE, by: (row) => row.job }],
  ["Status", (row) => badge(row.status), { by: (row) => row.status }],
  ["Trigger", (row) => row.triggered_by, { by: (row) => row.triggered_by }],
  ["Placed", (row) => number(row.placed), { ...NUMBER, by: (row) => row.placed }],
  ["Unplaced", (row) => number(row.unplaced), { ...NUMBER, by: (row) => row.unplaced }],
  ["Created", (row) => ago(row.created_at), { ...NUMBER, by: (row) => row.created_at }],
];

export const tab = "jobs";
export const title = () => "Evaluations";
export const load = () => get("evaluations");

export const render = ({ evaluations }) => [
  heading("Evaluations", muted("The latest attempts to make a job's allocations match the job")),
  table(COLUMNS, evaluations, { key: (row) => row.id, sorted: "created", none: "No evaluations" }),
];
