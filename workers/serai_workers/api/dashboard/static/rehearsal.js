// Asking for a rehearsal, and showing what it found.

import { get } from "./api.js";
import { h } from "./dom.js";
import { number, withCode } from "./format.js";
import { allocationLink, badge, jobLink, muted, section } from "./parts.js";
import { NUMBER, WIDE, table } from "./table.js";

const DESTINATIONS = { waits: ["waits for a node", "bad"], ends: ["ends with its node", "plain"], stays: ["stays", "warn"] };

const SHORTFALLS = [
  ["Job", (row) => jobLink(row.job)],
  ["Group", (row) => row.group],
  ["Count", (row) => number(row.count), NUMBER],
  ["Before", (row) => number(row.before), NUMBER],
  ["After", (row) => badge(row.after ? number(row.after) : "none", row.after ? "warn" : "bad"), NUMBER],
  ["Why the rest wait", (row) => row.reason, WIDE],
];
const MOVES = [
  ["Job", (row) => jobLink(row.job)],
  ["Allocation", (row) => (row.allocation_id ? allocationLink(row.allocation_id, h("span.key", row.allocation)) : row.allocation)],
  ["Cause", (row) => [badge(row.cause, row.cause === "evicted" ? "warn" : "plain"), row.evicted_by && [" by ", jobLink(row.evicted_by)]]],
  ["From", (row) => h("span.key", row.from_node)],
  ["To", (row) => (row.to_node ? h("span.key", row.to_node) : badge(...DESTINATIONS[row.outcome])), WIDE],
];

/** `lose` and `drain` list names, IDs or KEY=VALUE. A `deadline_s` of null waits for ever. */
export const rehearse = ({ lose = [], drain = [], deadline_s, ignore_system_jobs }) =>
  get("rehearsal", { lose: lose.join("\n"), drain: drain.join("\n"), deadline_s, no_deadline: deadline_s === null, ignore_system_jobs });

/** A `brief` report names the harms, and leaves out the tables. */
export function rehearsalReport(result, { brief = false } = {}) {
  const { harmful, summary, harms, shortfalls, moves, interrupted, notes, command } = result;
  return h("div.rehearsal",
    h(`div.verdict.${harmful ? "bad" : "good"}`, { role: "status" },
      h("strong", summary),
      brief && harms.length > 0 && h("ul", harms.map((harm) => h("li", harm))),
      interrupted.length > 0 && h("p", "Down until a replacement has started: ", interrupted.map((key, at) => [at > 0 && ", ", jobLink(key)])),
      notes.map((note) => h("p.muted", withCode(note))),
      h("p", muted(brief ? "To see every move: " : "The same in a shell: "), h("code.command", command)),
    ),
    !brief && [
      listing("Short of copies", SHORTFALLS, shortfalls, result.all_shortfalls, (row) => `${row.job} ${row.group}`),
      listing("What moves where", MOVES, moves, result.all_moves, (row) => row.allocation_id || `${row.job} ${row.allocation} ${row.to_node}`),
    ],
  );
}

const listing = (title, columns, rows, total, key) =>
  total > 0 && section(title,
    table(columns, rows, { key }),
    total > rows.length && h("p.muted", withCode(`These are the first ${number(rows.length)} of ${number(total)}. The command lists all with \`-verbose\`.`)),
  );
