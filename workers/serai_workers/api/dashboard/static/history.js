// A job's history: its timeline, its versions, and the difference between two of them.

import { actions } from "./actions.js";
import { h } from "./dom.js";
import { about } from "./events.js";
import { ago, withCode } from "./format.js";
import { allocationLink, badge, loading, muted, nodeLink, picker, section, toneOf } from "./parts.js";
import { hrefWith } from "./route.js";
import { NUMBER, pagedTable, pager, table, WIDE } from "./table.js";

const TONES = { version: "accent", "rolled back": "warn", moved: "info", replaced: "info", woken: "info" };
const MARKS = { "-": "del", "+": "ins" };

/** Opens the diff, which may be far down the page. */
const diffLink = (from, to, text) =>
  h("a.compare", { href: hrefWith({ from, to }), on: { click: () => document.querySelector("section[data-key=Versions]").scrollIntoView() } }, text);

export const timeline = (page) =>
  section("Timeline", h("ol.timeline.card", page.rows.map(entry)), pager(page, "timelinepage"));

const entry = ({ key, time, kind, text, by, detail, event, moves = [], compare }) =>
  h(`li.${TONES[kind] ?? toneOf(kind)}`, { "data-key": key },
    ago(time),
    h("div",
      h("p", text, by && muted(` by ${by}`), compare && [" ", diffLink(compare.from, compare.to, "What changed")]),
      detail && h("p.muted", detail),
      event && h("p", muted(`${event.type.replaceAll("-", " ")} `), about(event)),
      moves.map((move) => h("p", allocationLink(move.id, move.name), muted(" from "), nodeLink(...move.from), muted(" to "), nodeLink(...move.to))),
    ),
  );

export function versions({ job, versions: rows }, params, want) {
  const before = (row) => rows[rows.indexOf(row) + 1];
  const columns = [
    ["Version", (row) => row.version, NUMBER],
    ["Submitted", (row) => [ago(row.at), row.by ? muted(` by ${row.by}`) : null]],
    ["Status", (row) => standing(row, job), WIDE],
    ["Diff", (row) => before(row) && diffLink(before(row).version, row.version, `From version ${before(row).version}`)],
    ["Actions", (row) => actions(row.actions)],
  ];
  const compared = params.from !== undefined && params.to !== undefined;
  return section("Versions", compared && diff(job, rows, params, want), table(columns, rows, { key: (row) => row.version, name: "versions" }));
}

const standing = (row, job) =>
  h("span.run",
    row.version === job.version && badge("current", "accent"),
    row.tag && badge(row.tag, "info"),
    row.stable && badge("stable"),
    row.failed && badge("failed"),
    row.stop && badge("stopped"),
    row.rollback_to !== null && badge(`rollback to version ${row.rollback_to}`, "warn"),
  );

function diff(job, rows, { from, to, diffpage }, want) {
  const { value, error } = want("diff", { job: job.job, old: from, new: to, page: diffpage });
  const options = rows.map((row) => [String(row.version)]);
  const columns = [
    ["Field", (row) => [h("code", row.name), h("p.muted.more", [row.place, row.effect].filter(Boolean).join(": "))], { kind: "field" }],
    ["Change", (row) => h("div.lines", row.lines.map(line)), WIDE],
  ];
  return h("div.diff", { "data-key": "diff" },
    h("div.toolbar",
      picker("From version", "from", options),
      picker("To version", "to", options),
      h("a.button", { href: hrefWith({ from: undefined, to: undefined }) }, "Close the diff"),
    ),
    value
      ? pagedTable(columns, value.fields, { key: (row) => value.fields.rows.indexOf(row), name: "diff", none: "These versions are the same" })
      : error ? h("p.problem", error) : loading("Comparing…"),
  );
}

const line = ([mark, text]) => (mark === "@" ? muted(withCode(text)) : h(MARKS[mark] ?? "span", `${mark} ${text}`));
