// An explanation: what keeps a job from the nodes, and the changes that would place it.

import { h } from "./dom.js";
import { counted, number, withCode } from "./format.js";
import { meter, muted, nodeLink, valueOf, working } from "./parts.js";
import { href } from "./route.js";

const BRIEF_BLOCKERS = 3;

/** Brief, it has the worst blockers and the smallest fix. */
export function why({ value, error }, { brief = false } = {}) {
  if (!value) return error ? h("p.problem", error) : working("Asking the scheduler why…");
  const groups = value.why.groups.filter((group) => group.nearest.length);
  if (!groups.length) return h("p.summary", withCode(`${value.why.summary[0].toUpperCase()}${value.why.summary.slice(1)}.`));
  return groups.map((group) => explainGroup(group, brief, groups.length > 1 || !brief));
}

function explainGroup(group, brief, named) {
  const blockers = group.conditions.filter((each) => each.passing < each.nodes).sort((a, b) => a.passing - b.passing);
  // Beside a condition that no node meets, one that most nodes meet is noise.
  const fatal = blockers.filter((each) => each.passing === 0);
  const shown = brief ? (fatal.length ? fatal : blockers).slice(0, BRIEF_BLOCKERS) : blockers;
  const said = new Set();
  const fixes = brief ? group.fixes.slice(0, 1) : group.fixes;
  const met = group.conditions.filter((each) => each.passing === each.nodes);
  return h("div.why",
    h("div",
      h("h3", "Why", named && muted(` · group ${group.group}, ${number(group.unplaced)} unplaced`)),
      group.note ? h("p", `Note: ${group.note}.`) : null,
      group.never_fits ? h("p.problem", `No node could ever take it: ${group.never_fits}.`) : null,
      h("ul.blockers", shown.map((each, place) => blocker(each, !(brief && place > 0) && said))),
      blockers.length > shown.length &&
        h("p.muted.more", `and ${counted(blockers.length - shown.length, "more condition")} that some nodes fail`),
      !brief && met.length > 0 && h("details",
        h("summary", `${counted(met.length, "condition")} that every node meets`),
        h("ul.blockers", met.map((each) => blocker(each))),
      ),
    ),
    h("div",
      h("h3", brief ? "Smallest fix" : "What would place it"),
      fixes.length ? fixes.map((each) => fix(each)) : h("p.muted", "No simple change to the job or a node would place it."),
      (!brief || !fixes.length) && [h("h3", "Nearest nodes"), h("ul.nearest", group.nearest.map(nearNode))],
    ),
  );
}

/** Without `said`, the set of the details that were already shown, it leaves out its own. */
function blocker(condition, said) {
  const key = condition.wanted.match(/\$\{((?:attr|meta|node)\.[^}]+)\}/)?.[1];
  const seen = condition.seen.map((each, place) => [place ? ", " : "", valueOf(each.value), ` on ${number(each.nodes)}`]);
  const details = [
    condition.implied_by && `implied by ${condition.implied_by}`,
    seen.length && ["found ", seen],
    ...condition.details.filter((detail) => said && !said.has(detail) && said.add(detail)).map(withCode),
  ];
  return h("li",
    key ? h("a.key", { href: href("attribute", { key }) }, condition.wanted) : h("code", condition.wanted),
    h("span.passing", { "data-none": condition.passing === 0 },
      `${number(condition.passing)} of ${counted(condition.nodes, "node")}`,
      meter(condition.passing / condition.nodes),
    ),
    said && details.filter(Boolean).map((detail) => h("p.muted", detail)),
  );
}

const nearNode = (near) =>
  h("li", nodeLink(near.node, near.node_id), muted(near.needs.length ? ` needs ${near.needs.join("; ")}` : " would take it now"));

export function fix({ steps, places, unplaced, evicts }, ...more) {
  const outcome = [
    `Places ${counted(places, "allocation")}`,
    unplaced && `leaves ${number(unplaced)} unplaced`,
    evicts && `evicts ${number(evicts)}`,
  ];
  return h("div.fix", steps.map((step) => h("p", withCode(step))), h("p.outcome", outcome.filter(Boolean).join(", ")), more);
}
