// Why placed work, or a node, is in trouble: the facts from the symptom to its cause, and what to do next.

import { h } from "./dom.js";
import { ago, counted, number, withCode } from "./format.js";
import { allocationLink, badge, jobLink, muted, nodeLink } from "./parts.js";

const BRIEF_LINES = 3;
const TONES = { critical: "bad", warning: "warn", notice: "plain" };
const KINDS = {
  "no-worker": "no worker", "runner-silent": "silent runner", deployment: "stuck deployment", drain: "stuck drain",
  waiting: "task waits", kept: "old version kept",
};

export const kindText = (kind) => KINDS[kind] ?? kind.replaceAll("-", " ");
/** With a capital first letter, unless it starts with a name such as meta.rack or web-1. */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*(?:[ ,]|$))/, (letter) => letter.toUpperCase());
export const severityTone = (severity) => TONES[severity];

export function kindBadge({ kind, severity }) {
  // One that needs nobody is only under way.
  return badge(severity === "notice" && ["deployment", "drain"].includes(kind) ? kind : kindText(kind), TONES[severity]);
}

/** The chains of `{ job }`, `{ allocation }`, `{ node }` or `{ deployment }`, but for the kinds in `except`. */
export function chains(want, subject, version = "", except = []) {
  const { value, error } = want("chains", subject, version);
  if (error) return h("p.problem", { "data-key": "chains" }, error);
  const shown = value?.chains.filter((chain) => !except.includes(chain.kind)) ?? [];
  if (!shown.length) return null;
  return h("div.cards", { "data-key": "chains" }, shown.map((chain) => (chain.severity === "notice" ? notice : card)(chain, subject)));
}

const keyOf = (chain) => `${chain.kind} ${chain.job_id} ${chain.group} ${chain.task} ${chain.node_id}`;

const card = (chain, subject) =>
  h(`article.card.concern.${TONES[chain.severity]}`, { "data-key": keyOf(chain) },
    h("div.top", h("h2", sentence(chain.summary)), kindBadge(chain), where(chain, subject)),
    chainBody(chain),
  );

/** What needs nobody takes one line until it is opened. */
const notice = (chain, subject) =>
  h("details.card.past", { "data-key": `${keyOf(chain)} ${chain.allocation_id}` },
    h("summary", kindBadge(chain), " ", sentence(chain.summary)),
    h("div.top", where(chain, subject)),
    chainBody(chain),
  );

/** The allocation and the node of a concern, unless they are the page's own subject, and when it began. */
export const where = (concern, subject = {}) =>
  h("span.run.muted",
    concern.allocation_id && !subject.allocation ? h("span", "allocation ", allocationLink(concern.allocation_id)) : null,
    concern.node_id && !subject.node ? h("span", "on ", nodeLink(concern.node, concern.node_id)) : null,
    concern.since ? ago(concern.since) : null,
  );

/** A chain, or only its concern while that is loading. With `brief`, only its main facts. `more` goes under the steps. */
export function chainBody(chain, { brief = false, more = null } = {}) {
  const { differences = [], changes = [], output, cause } = chain;
  const facts = (brief ? chain.brief_links : chain.links) ?? [];
  const shownChanges = brief ? changes.filter((each) => each.evidence).slice(0, 1) : changes;
  const steps = chain.next.filter(({ purpose }, position) => !brief || !position || purpose.startsWith("Or "));
  return h("div.why",
    h("div",
      h("h3", "Why"),
      facts.length ? h("ol.chain", facts.map(link)) : h("p", withCode(sentence(cause || chain.summary))),
      output && lastLines(output, brief),
      differences.slice(0, brief ? 1 : undefined).map((text) => h("p.differs", sentence(text))),
    ),
    h("div",
      shownChanges.length > 0 && [h("h3", "What changed before"), shownChanges.map((each) => change(each, brief))],
      (steps.length > 0 || more) && h("h3", "Next step"),
      steps.map(({ purpose, command }) => h("div.step", h("p", sentence(purpose)), h("code.command", command))),
      more,
    ),
  );
}

const link = ({ text, time }) => h("li", withCode(sentence(text)), time ? [" ", ago(time)] : null);

function lastLines({ stdout, stderr, missing }, brief) {
  const streams = Object.entries({ stderr, stdout }).filter(([, lines]) => lines.length).slice(0, brief ? 1 : 2);
  if (!streams.length) return missing && !brief ? h("p.muted.more", `No output: ${missing}`) : null;
  return streams.map(([name, lines]) => h("div.output", muted(name), h("pre", (brief ? lines.slice(-BRIEF_LINES) : lines).join("\n"))));
}

function change({ text, time, actor, details, evidence }, brief) {
  const lines = brief ? details.slice(0, BRIEF_LINES) : details;
  return h("div.changed",
    h("p", withCode(sentence(text)), actor ? muted(` by ${actor}`) : null, time ? [" ", ago(time)] : null),
    lines.length > 0 && h("pre", lines.join("\n"), details.length > lines.length && `\n… ${counted(details.length - lines.length, "more line")}`),
    h("p.muted.more", evidence ? sentence(evidence) : "Only its time ties it to this, so it may be a coincidence"),
  );
}

export const alike = ({ alike: count, parent }) => count > 0 && muted(`and ${number(count)} more like it`, parent ? [" among the runs of ", jobLink(parent)] : null);
