// An explanation: what keeps a job from the nodes, and the changes that would place it.

import { sentence } from "./chains.js";
import { h } from "./dom.js";
import { counted, number, withCode } from "./format.js";
import { jobLink, meter, muted, nodeLink, valueOf, loading } from "./parts.js";
import { href } from "./route.js";

const BRIEF_BLOCKERS = 3;
const [MAX_NAMED, MAX_HARMS, MAX_NODES] = [3, 8, 20];
const EFFECTS = { stopped: "Stops", evicted: "Evicts", restarted: "Restarts", rerun: "Runs again", drifted: "Leaves violating a constraint" };

/** The statuses of a job, and the kinds of concern, that an explanation says more of than a chain does. */
export const EXPLAINED = ["blocked", "kept", "unknown", "waiting"];

/** Renders an explanation. With `brief`, a kind of concern, only that part, with the worst blockers and the smallest fix. */
export function why({ value, error }, { brief = "" } = {}) {
  if (!value) return error ? h("p.problem", error) : loading("Asking the scheduler why…");
  const groups = value.why.groups.filter((group) => group.conditions.some((each) => each.nodes));
  const { summary, kept, unknown, lacks } = value.why;
  const parts = {
    kept: kept && explainKept(kept),
    waiting: lacks.length > 0 && lacks.slice(0, brief ? BRIEF_BLOCKERS : MAX_NODES).map((lack, position) => explainLack(lack, value.needs[position])),
    unknown: unknown.length > 0 && explainUnknown(unknown, brief),
    blocked: groups.length > 0 && groups.map((group) => explainGroup(group, Boolean(brief), groups.length > 1 || !brief)),
  };
  return [!groups.length && !lacks.length && h("p.summary", withCode(`${sentence(summary)}.`)), parts[brief] || Object.values(parts)];
}

const joinNames = (items, most) => [...items.slice(0, most), items.length > most && `${number(items.length - most)} more`].filter(Boolean).join(", ");

const explainKept = ({ version, reasons }) =>
  h("div.why",
    h("div",
      h("h3", `Why version ${version} is kept`),
      Object.entries(reasons).flatMap(([group, texts]) => texts.map((text) => h("p.problem", `Group ${group}: ${text}`))),
    ),
    h("div", h("h3", "Fix"), h("div.fix", h("p", `Submit a version without these faults, or revert to version ${version}.`))),
  );

const explainLack = ({ task, running, allocations, fix: advice }, need) =>
  h("div.why",
    h("div", h("h3", `Why task ${task} ${running ? "runs with what it last had" : "waits to start"}`, muted(` · ${counted(allocations, "allocation")}`)), h("p", sentence(need))),
    h("div", h("h3", "Fix"), h("div.fix", h("p", withCode(sentence(advice))))),
  );

function explainUnknown(unknown, brief) {
  const shown = unknown.slice(0, brief ? BRIEF_BLOCKERS : MAX_NODES);
  return [
    shown.map(({ node, node_id: id, cause, fix: advice, allocations }) =>
      h("div.why",
        h("div", h("h3", "Unknown"), h("p", nodeLink(node, id), ` (${cause}): ${joinNames(allocations.map((each) => each.name), MAX_NAMED)}`)),
        h("div", h("h3", "Fix"), h("div.fix", h("p", withCode(`${sentence(advice)}.`)))),
      ),
    ),
    unknown.length > shown.length && h("p.muted.more", `and ${counted(unknown.length - shown.length, "more node")}`),
  ];
}

function explainGroup(group, brief, named) {
  const blockers = group.conditions.filter((each) => each.passing < each.nodes).sort((a, b) => a.passing - b.passing);
  // Beside a condition that no node meets, one that most nodes meet is noise.
  const fatal = blockers.filter((each) => each.passing === 0);
  const shown = brief ? (fatal.length ? fatal : blockers).slice(0, BRIEF_BLOCKERS) : blockers;
  const shownDetails = new Set();
  const fixes = brief ? group.fixes.slice(0, 1) : group.fixes;
  const seesNodes = group.nearest.length > 0;
  const met = group.conditions.filter((each) => each.passing === each.nodes);
  return h("div.why",
    h("div",
      h("h3", "Why", named && muted(` · group ${group.group}, ${number(group.unplaced)} unplaced`)),
      group.note ? h("p", `Note: ${group.note}.`) : null,
      group.never_fits ? h("p.problem", `No node could ever take it: ${group.never_fits}.`) : null,
      h("ul.blockers", shown.map((each, position) => blocker(each, !(brief && position > 0) && shownDetails))),
      blockers.length > shown.length &&
        h("p.muted.more", `and ${counted(blockers.length - shown.length, "more condition")} that some nodes fail`),
      !brief && met.length > 0 && h("details",
        h("summary", `${counted(met.length, "condition")} that every node meets`),
        h("ul.blockers", met.map((each) => blocker(each))),
      ),
    ),
    h("div",
      h("h3", brief ? "Smallest fix" : "What would place it"),
      fixes.length ? fixes.map((each) => fix(each)) : h("p.muted", `No simple change to the job ${seesNodes ? "or a node " : ""}would place it.`),
      (!brief || !fixes.length) && [
        h("h3", "Nearest nodes"),
        seesNodes ? h("ul.nearest", group.nearest.map(nearNode)) : h("p.muted", "They are shown to a token with read on node."),
      ],
    ),
  );
}

/** One condition. Its details are listed only if `shownDetails` is given, and not if that set has them already. */
function blocker(condition, shownDetails) {
  const key = condition.wanted.match(/\$\{((?:attr|meta|node)\.[^}]+)\}/)?.[1];
  const seen = condition.seen.map((each, position) => [position ? ", " : "", valueOf(each.value), ` on ${number(each.nodes)}`]);
  const details = [
    condition.implied_by && `implied by ${condition.implied_by}`,
    seen.length && ["found ", seen],
    ...condition.details.filter((detail) => shownDetails && !shownDetails.has(detail) && shownDetails.add(detail)).map(withCode),
  ];
  return h("li",
    key ? h("a.key", { href: href("attribute", { key }) }, condition.wanted) : h("code", withCode(condition.wanted)),
    h("span.passing", { "data-none": condition.passing === 0 },
      `${number(condition.passing)} of ${counted(condition.nodes, "node")}`,
      meter(condition.passing / condition.nodes),
    ),
    shownDetails && details.filter(Boolean).map((detail) => h("p.muted", detail)),
  );
}

const nearNode = (near) =>
  h("li", nodeLink(near.node, near.node_id), muted(near.needs.length ? ` needs ${near.needs.join("; ")}` : " would take it now"));

export function fix({ steps, places, unplaced, evicts, harms }, ...more) {
  const outcome = [
    `Places ${counted(places, "allocation")}`,
    unplaced && `leaves ${number(unplaced)} unplaced`,
    evicts && `evicts ${number(evicts)}`,
  ];
  const others = new Set(harms.slice(MAX_HARMS).map((each) => each.job));
  return h(harms.length ? "div.fix.harmful" : "div.fix",
    steps.map((step) => h("p", withCode(step))),
    h("p.outcome", outcome.filter(Boolean).join(", ")),
    harms.slice(0, MAX_HARMS).map(harm),
    others.size > 0 && h("p.harm", "Also harms allocations of ", [...others].filter(Boolean).slice(0, MAX_HARMS).map((job) => [jobLink(job), " "]), others.size > MAX_HARMS && `and ${number(others.size - MAX_HARMS)} more`),
    more,
  );
}

function harm({ effect, job, reason, allocations }) {
  const names = joinNames(allocations.map((each) => `${each.name} on ${each.node}`), MAX_NAMED);
  const what = job ? [`${counted(allocations.length, "allocation")} of `, jobLink(job), ` (${names})`] : "tasks";
  return h("p.harm", h("strong", EFFECTS[effect]), " ", what, `: ${reason}`);
}
