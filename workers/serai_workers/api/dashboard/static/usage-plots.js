// A task's CPU and memory over time, against what it asked for.

import { h } from "./dom.js";
import { choices, muted, toolbar } from "./parts.js";

const RECENT_S = 30 * 60;
// Each plot is drawn in a square of this side, which is stretched to fit.
const SIDE = 1000;
const HEADROOM = 1.1;

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" });

const largest = (figures) => figures.reduce((one, other) => (other.value > one.value ? other : one));

export function usagePlots(want, allocation, task, span) {
  const { value, error } = want("allocation/usage", { allocation, task: task.name });
  const all = value?.times ?? [];
  const isLong = all.at(-1) - all[0] > RECENT_S;
  const first = isLong && span !== "all" ? all.findIndex((time) => time >= all.at(-1) - RECENT_S) : 0;
  const times = all.slice(first);
  const none = () => (error ? h("p.problem", error) : value ? h("p.muted", whyNone(task)) : h("p.working", "Asking its runner…"));
  const history = (name) => (times.length ? { times, points: value[name].points.slice(first), highest: value[name].highest } : null);
  const drawn = (label, name) => plot(label, task[name] ?? {}, task.state === "running", history(name), none);
  return [
    isLong && toolbar(choices("Span", "span", [["recent", "30 minutes"], ["all", "All that is kept"]])),
    h("div.plots", { "data-key": "plots" }, drawn("CPU", "cpu"), drawn("Memory", "memory")),
  ];
}

function whyNone({ state, started_at: started }) {
  if (state === "running") return "No samples yet.";
  return started ? "No samples: it ran for less than a second, or its runner no longer has them." : "It has not run.";
}

function plot(label, { asked, limit, now, peak }, isRunning, history, none) {
  const hasOwnLimit = limit && limit.value !== asked.value;
  // The runner's last point is newer than what the cluster has heard.
  const last = history?.points.at(-1) ?? now;
  const known = [peak, ...(history?.points ?? [])].filter(Boolean);
  const legend = [
    last && ["used", isRunning ? "Now" : "Last", last],
    known.length && ["peak", "Peak", largest(known)],
    asked && ["asked", limit && !hasOwnLimit ? "Asked for, and its limit" : "Asked for", asked],
    hasOwnLimit && ["limit", "Limit", limit],
  ].filter(Boolean);
  const levels = [["asked", asked], ["limit", hasOwnLimit && limit]].filter(([, level]) => level);
  return h("figure.card.plot", { "data-key": label },
    h("figcaption", h("h3", label), legend.map(([kind, name, { text }]) => h(`span.series.${kind}`, muted(name), " ", text))),
    history ? drawing(label, history, levels) : none(),
  );
}

function drawing(label, { times, points, highest }, levels) {
  const [start, end] = [times[0], times.at(-1)];
  const format = end - start > 6 * 3600 ? DAY : CLOCK;
  const clock = (time) => format.format(time * 1000);
  const x = (time) => (SIDE * (time - start)) / (end - start);
  const y = ({ value }) => (SIDE * (1 - value / highest.value / HEADROOM)).toFixed(1);
  const line = end > start ? points.map((point, at) => `${x(times[at]).toFixed(1)},${y(point)}`).join(" ") : `0,${y(points[0])} ${SIDE},${y(points[0])}`;
  const across = (kind, level) => h(`line.${kind}`, { x1: 0, x2: SIDE, y1: y(level), y2: y(level) });

  function point({ currentTarget: area, clientX }) {
    const { left, width } = area.getBoundingClientRect();
    const time = start + ((clientX - left) / width) * (end - start);
    const at = times.reduce((best, each, index) => (Math.abs(each - time) < Math.abs(times[best] - time) ? index : best), 0);
    area.style.setProperty("--at", x(times[at]) / SIDE || 0);
    area.querySelector(".readout").textContent = `${points[at].text} at ${clock(times[at])}`;
  }

  const description = `${label} from ${clock(start)} to ${clock(end)}: at most ${largest(points).text}, and last ${points.at(-1).text}`;
  return h("div.drawing", { role: "img", "aria-label": description },
    h("div.scale", h("span", highest.text), h("span", "0")),
    h("div.area", { on: { pointermove: point } },
      h("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        across("rule", highest),
        h("polygon", { points: `0,${SIDE} ${line} ${SIDE},${SIDE}` }),
        levels.map(([kind, level]) => across(kind, level)),
        h("polyline", { points: line }),
      ),
      h("span.readout"),
    ),
    h("div.times", h("span", clock(start)), h("span", clock(end))),
  );
}
