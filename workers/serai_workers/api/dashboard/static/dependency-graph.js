// The graph of a job's dependencies. The server gives it in layers, with edges only from one layer to the next.

import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { badge, muted, section } from "./parts.js";
import { href } from "./route.js";

export const STAGE_TONES = { complete: "good", failed: "bad", canceled: "warn", stopped: "plain", running: "info", waiting: "plain", gone: "plain" };

const idOf = (job) => job.slice(job.indexOf("/") + 1);
const nameOf = (kind, job) => ({ job: idOf(job), runs: `runs of ${idOf(job)}`, more: "other jobs" })[kind];
const middle = (position, layer) => (100 * (position + 0.5)) / layer.length;

export const dependencyGraph = ({ layers, hidden }) =>
  section("Dependencies",
    h("div.card.graph",
      layers.map((layer, depth) => [depth > 0 && edges(layers[depth - 1], layer), h("div.layer", layer.map(box))]),
    ),
    h("p.muted.more", "Each job waits for those above it that lead to it.", hidden > 0 && ` ${counted(hidden, "more job")} further up or down: open one at the edge.`),
  );

const edges = (above, layer) =>
  h("svg", { viewBox: "0 0 100 10", preserveAspectRatio: "none", "aria-hidden": "true" },
    layer.map((target, position) =>
      target.from.map((source) => {
        const [from, to] = [middle(source, above), middle(position, layer)];
        return h("path", { d: `M${from} 0C${from} 6 ${to} 4 ${to} 10` });
      }),
    ),
  );

function box({ kind, job, own, counts, after }) {
  if (kind === "line") return h("div.passes");
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  const stage = (name) => (name === "gone" ? "not stored" : name);
  const linked = kind === "runs" || (kind === "job" && counts[0][0] !== "gone");
  const title = kind === "more" ? counted(total, "other job") : kind === "runs" ? `${counted(total, "run")} of ${idOf(job)}` : idOf(job);
  return h("div",
    h(own ? "div.box.own" : "div.box",
      linked ? h("a.name", { href: href("job", { job }) }, title) : h("strong", title),
      h("span.run", counts.map(([name, count]) => badge(kind === "job" ? stage(name) : `${number(count)} ${stage(name)}`, STAGE_TONES[name]))),
      after.length > 0 && h("p.after", muted(`after ${after.map((each) => nameOf(...each)).join(", ")}`)),
    ),
  );
}
