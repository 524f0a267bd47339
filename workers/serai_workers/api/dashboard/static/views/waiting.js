// Everything that needs attention, the worst first, each with its cause and its next step.

import { actions } from "../actions.js";
import { get } from "../api.js";
import { alike, chainBody, kindBadge, kindText, sentence, severityTone, where } from "../chains.js";
import { h } from "../dom.js";
import { eventTable } from "../events.js";
import { ago, counted, number } from "../format.js";
import { badge, choices, empty, filter, heading, jobLink, loading, muted, nodeLink, picker, section, stat, toolbar, withCounts } from "../parts.js";
import { href, hrefWith } from "../route.js";
import { pager } from "../table.js";
import { EXPLAINED, fix, why } from "../why.js";

// Past this many blocked jobs times nodes the ranking takes seconds, so it waits to be asked for.
const MAX_AUTO_RANKED = 20_000;
const [MAX_REMEDIES, MAX_NAMED] = [3, 4];

const reasonText = (reason) => (reason === "cpu" ? "CPU" : reason.replace("_", " "));

export const tab = "waiting";
export const title = () => "Attention";
export const load = ({ q, namespace, kind, reason, page }) => get("waiting", { q, namespace, kind, reason, page });

export function render(data, params, want) {
  const listsBlocked = Boolean(params.reason) || params.kind === "blocked";
  const cards = data.cards.rows.map((row) => (row.kind === "blocked" ? blockedCard : concernCard)(row, want));
  const ranked = data.reads_jobs && data.blocked > 1 && data.nodes !== 0 && ranking(data, params, want);
  return [
    heading("Attention", muted(listsBlocked ? "Jobs that cannot be placed in full, in the order in which they would be woken" : "Everything that needs someone, the worst first")),
    h("div.stats",
      stat("Need attention", number(data.concerns), data.critical ? `${number(data.critical)} critical` : `${counted(data.running, "job")} running`, data.critical ? "bad" : data.concerns ? "warn" : "plain"),
      stat("Blocked jobs", number(data.blocked), `of ${counted(data.jobs, "job")}, with ${number(data.unplaced)} unplaced`, data.unplaced ? "warn" : "plain"),
      stat("Longest wait", data.longest?.text ?? "–", data.blocked ? "and counting" : "nothing waits"),
      data.nodes !== null && stat("Nodes taking work", number(data.available), `of ${counted(data.nodes, "node")}${data.faulty ? `, ${number(data.faulty)} faulty` : ""}`, data.faulty ? "warn" : "plain"),
    ),
    (data.concerns + data.blocked > 0 || Object.keys(params).length > 0) && filters(data, params, listsBlocked, want),
    listsBlocked && ranked,
    h("div.cards", { "data-key": "cards" }, cards.length ? cards : nothing(data, params), pager(data.cards)),
    !listsBlocked && ranked,
    section("Latest events", eventTable(data.events)),
  ];
}

function filters(data, params, listsBlocked, want) {
  const replanned = listsBlocked && data.reads_jobs && want("reasons", { q: params.q, namespace: params.namespace }).value;
  const chosen = listsBlocked ? "blocked" : (params.kind ?? "");
  // Not `choices`, since each also clears the reason.
  const kind = (value, text, count) =>
    h("a", { href: hrefWith({ kind: value || undefined, reason: undefined }), "aria-current": value === chosen && "true", "data-key": value }, text, muted(number(count)));
  return toolbar(
    filter("Filter by job, node or symptom"),
    (data.namespaces.length > 1 || params.namespace) && picker("Namespace", "namespace", [["", "All"], ...data.namespaces.map(([name, count]) => [name, name, count])]),
    h("div.choices", { role: "group", "aria-label": "Kind", "data-key": "kinds" },
      kind("", "All", data.matched),
      data.kinds.map(([name, count]) => kind(name, kindText(name), count)),
    ),
    listsBlocked && choices("Reason", "reason", withCounts((replanned || data).reasons, reasonText), { labelled: true }),
  );
}

function nothing({ concerns, blocked, jobs, nodes, reads_jobs: readsJobs }, { q, namespace, kind, reason }) {
  if (concerns + blocked > 0 && (q || namespace || kind || reason)) return empty("Nothing matches");
  if (nodes === 0) return empty("No node has joined yet", "Run `serai agent -join TOKEN` on a machine, with a token from `serai node token create`.");
  if (!readsJobs) return empty("This token cannot see whether jobs need attention", "That needs read-job in their namespace.");
  if (!jobs) return empty("No jobs yet", "Write one with `serai job init` and start it with `serai job run example.nomad.hcl`.");
  if (blocked) return empty("Nothing needs attention", "The blocked jobs wait for other jobs or for their turn, or this token may only list them.");
  return empty("Nothing needs attention", "Work that finds no node, crashes or gets stuck shows up here at once, with its cause and the next step.");
}

function blockedCard(row, want) {
  const answer = want("why", { job: row.job }, `${row.since} ${row.unplaced}`);
  return h(`article.card.concern.${severityTone(row.severity) ?? "plain"}`, { "data-key": `blocked ${row.job}` },
    h("div.top",
      h("h2", jobLink(row.job)),
      badge(`blocked: ${reasonText(answer.value?.reason ?? row.reason)}`, severityTone(row.severity) ?? "warn"),
      h("span", `${number(row.unplaced)} unplaced`, row.placed > 0 && muted(`, ${number(row.placed)} placed`)),
      alike(row),
      muted(`${row.type} · priority ${row.priority} · `, ago(row.since)),
    ),
    why(answer, { brief: "blocked" }),
  );
}

function concernCard(row, want) {
  const subject = row.job ? { job: row.job } : row.node_id && { node: row.node_id };
  return h(`article.card.concern.${severityTone(row.severity)}`, { "data-key": [row.kind, row.job || row.node_id, row.group, row.task, row.item, row.pool].join(" ") },
    h("div.top", h("h2", subjectLink(row)), kindBadge(row), h("span", sentence(row.summary)), alike(row), where(row, subject || {})),
    EXPLAINED.includes(row.kind)
      ? [why(want("why", subject, row.kind), { brief: row.kind }), actions(row.actions)]
      : chainBody((subject && chainOf(row, want("chains", subject).value)) || row, { brief: true, more: actions(row.actions) }),
  );
}

const chainOf = (row, answer) => answer?.chains.find((chain) => ["kind", "job_id", "group", "task"].every((field) => chain[field] === row[field]));

function subjectLink({ job, node, node_id: id, pool }) {
  if (job || id) return job ? jobLink(job) : nodeLink(node, id);
  return h("a.name", { href: href(pool ? "pools" : "queues") }, pool || "Queues");
}

function ranking(data, params, want) {
  const titled = (...content) => h("div.ranking", { "data-key": "ranking" }, h("h2", "What would unblock the most"), content);
  if (!params.rank && data.blocked * data.nodes > MAX_AUTO_RANKED) {
    return titled(h("a.button", { href: hrefWith({ rank: 1 }) }, "Rank fixes across jobs"));
  }
  const { value, error } = want("remedies");
  if (!value) return titled(error ? h("p.problem", error) : loading("Trying changes on the scheduler…"));
  return titled(
    value.ranked < data.blocked && muted(`among the first ${counted(value.ranked, "job")}`),
    value.remedies.length ? h("div.remedies", value.remedies.slice(0, MAX_REMEDIES).map(remedy)) : muted("No simple change would."),
  );
}

function remedy({ fix: change, unblocks, helps }) {
  const jobs = unblocks.length ? unblocks : helps;
  return fix(change,
    h("p.run",
      h("strong", `${unblocks.length ? "Unblocks" : "Helps"} ${counted(jobs.length, "job")}`),
      jobs.slice(0, MAX_NAMED).map(jobLink),
      jobs.length > MAX_NAMED && muted("…"),
    ),
  );
}
