// Where a link of the nomad CLI ends up when it does not name one page: a job without its namespace, or a variable.

import { get } from "../api.js";
import { h } from "../dom.js";
import { empty, heading, jobLink } from "../parts.js";
import { current, href } from "../route.js";
import { table, WIDE } from "../table.js";

const JOBS = [["Job", jobLink, WIDE], ["Namespace", (key) => key.split("/")[0]]];

export const tab = "jobs";
export const title = (data) => (data.command ? "Variables" : "Which job?");

export async function load({ job, variable }) {
  if (job === undefined) return get("link/variable", { name: variable });
  const data = await get("link/job", { name: job });
  if (data.jobs.length === 1 && current().view === "link") location.replace(href("job", { job: data.jobs[0] }));
  return data;
}

export function render(data, params) {
  if (data.command) {
    return [heading("Variables"), empty("The dashboard is never sent a variable", `In a shell, run \`${data.command}\`.`)];
  }
  return [
    heading("Which job?"),
    data.jobs.length > 1 && h("p", "The link does not say which namespace it means."),
    table(JOBS, data.jobs, { key: (key) => key, none: `No job that you may read matches “${params.job}”` }),
  ];
}
