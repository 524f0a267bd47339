// Batch work: its progress and rate, and its failures by cause.

import { actions } from "./actions.js";
import { STAGE_TONES } from "./dependency-graph.js";
import { h } from "./dom.js";
import { ago, counted, number } from "./format.js";
import { allocationLink, muted, section, stat } from "./parts.js";
import { href } from "./route.js";
import { NUMBER, table, WIDE } from "./table.js";

const MIN_CHARTED = 5;
const FILTERS = { running: { status: "running" }, waiting: { status: "blocked" } };

export function batch(job, { progress, failures, actions: offers }) {
  const noun = job.launches ? "run" : "allocation";
  if (!progress.total) return null;
  const counts = Object.fromEntries(progress.counts);
  const runs = (stage) => href("jobs", { parent: job.job, ...(FILTERS[stage] ?? { outcome: stage }) });
  const label = ([stage, count]) => [h(`i.${STAGE_TONES[stage]}`), `${number(count)} ${stage}`];
  return [
    (job.launches || progress.total > 1) && section("Progress",
      h("div.stats",
        stat("Ended", progress.percent, `${number(progress.total - progress.left)} of ${counted(progress.total, noun)}`),
        stat("Failed", number(counts.failed ?? 0), counts.canceled ? `and ${number(counts.canceled)} cancelled` : `${number(counts.complete ?? 0)} complete`, counts.failed ? "bad" : "plain"),
        stat("Rate", progress.rate?.text ?? "–", progress.rate ? `over ${progress.left ? "the last " : ""}${progress.window.text}` : "none has ended"),
        stat("Time left", progress.remaining?.text ?? "–", progress.left ? `for ${counted(progress.left, noun)}${progress.remaining ? ", at that rate" : ""}` : "all have ended"),
      ),
      h("div.card.progress",
        h("div.stack", progress.counts.map(([stage, count]) => h(`span.${STAGE_TONES[stage]}`, { vars: { share: count } }))),
        h("p.run", progress.counts.map((each) => (job.launches ? h("a", { href: runs(each[0]) }, label(each)) : h("span", label(each))))),
        progress.total - progress.left >= MIN_CHARTED && progress.bars.length > 0 && endings(progress, noun),
      ),
    ),
    failures.causes.length > 0 && section("Failures by cause", actions(offers), causes(failures, job)),
  ];
}

function endings({ bars, first, last }, noun) {
  const most = Math.max(...bars.map(([complete, failed]) => complete + failed));
  const peak = `at most ${counted(most, noun)} in one bar`;
  return [
    h("div.bars", { role: "img", "aria-label": `When they ended: ${peak}` },
      bars.map(([complete, failed]) =>
        h("span", { title: `${number(complete)} complete, ${number(failed)} failed` },
          failed > 0 && h("i.bad", { vars: { share: failed / most } }),
          complete > 0 && h("i.good", { vars: { share: complete / most } }),
        ),
      ),
    ),
    h("p.axis", ago(first), muted(`When they ended: ${peak}`), ago(last)),
  ];
}

function causes({ causes: rows, others, unread, with_logs: withLogs }, job) {
  const example = (each) => (each.allocation ? allocationLink(each.allocation) : h("a", { href: href("job", { job: each.job }) }, each.job.split("/").pop()));
  const columns = [
    [job.launches ? "Runs" : "Copies", (row) => number(row.count), NUMBER],
    ["Cause", (row) => [h("p", row.error), row.last_line ? h("code", row.last_line) : null], WIDE],
    ["Task", (row) => row.task],
    ["Nodes", (row) => row.node ?? (row.nodes ? number(row.nodes) : null)],
    ["Such as", (row) => h("span.run.examples", (job.launches || row.task ? row.examples : []).map(example))],
  ];
  const notes = [
    others > 0 && `${number(others)} more failed for other causes.`,
    unread > 0 && `${number(unread)} more are still being read.`,
    !withLogs && "A token with read-logs also has them told apart by their last line of output.",
  ].filter(Boolean);
  return [
    table(columns, rows, { key: (row) => `${row.task} ${row.error} ${row.last_line}`, name: "causes" }),
    notes.length > 0 && h("p.muted.more", notes.join(" ")),
  ];
}
