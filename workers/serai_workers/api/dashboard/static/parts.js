// The pieces that views are made of.

import { h } from "./dom.js";
import { number, withCode } from "./format.js";
import { current, hrefWith, href } from "./route.js";

const TONES = {
  good: ["running", "ready", "successful", "healthy", "placed", "stable"],
  warn: ["blocked", "draining", "ineligible", "paused", "unknown", "kept", "differs", "evicted"],
  bad: ["failed", "lost", "down", "faulty", "halted", "unhealthy"],
  info: ["pending", "waiting", "canary", "put back"],
};

export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";
export const badge = (status, tone = toneOf(status)) => h(`span.badge.${tone}`, status);
export const muted = (...text) => h("span.muted", text);
export const valueOf = (value) => (value === null ? h("span.unset", "not set") : h("code", value === "" ? '""' : value));

export function jobLink(key) {
  const [, namespace, id] = key.match(/^([^/]*)\/?(.*)$/s);
  return h("a.name", { href: href("job", { job: key }) }, id, namespace !== "default" && muted(` in ${namespace}`));
}

export const nodeLink = (name, id) => h("a.name", { href: href("node", { node: id }) }, name);
export const allocationLink = (id, text = h("code", id.slice(0, 8))) => h("a", { href: href("allocation", { allocation: id }), title: id }, text);
export const evaluationLink = (id) => h("a", { href: href("evaluation", { evaluation: id }), title: id }, h("code", id.slice(0, 8)));
export const keyLink = (key) => h("a.key", { href: href("attribute", { key }) }, key);

export const empty = (title, text = "") => h("div.empty", h("strong", title), h("p", withCode(text)));
export const loading = (text) => h("p.working", text);
export const section = (title, ...content) => h("section", { "data-key": title }, h("h2", title), content);
export const heading = (title, ...rest) => h("div.heading", { "data-key": "heading" }, h("h1", title), rest);
export const toolbar = (...controls) => h("div.toolbar", { "data-key": "toolbar" }, controls);

export const facts = (pairs) =>
  h("dl.facts", pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))));

export const stat = (label, value, note, tone = "plain") =>
  h(`div.stat.${tone}`, h("span.label", label), h("strong", value), h("span.muted", note));

export const meter = (share, tone = "accent") => h(`span.meter.${tone}`, { vars: { share: Math.min(share, 1) || 0 } });
export const usageTone = (share) => (share >= 0.9 ? "warn" : "accent");

/** `allocated` has the shares of CPU, memory and disk, as the server words them. */
export const usageStats = (allocated) =>
  allocated.map(({ value, text, amounts }, position) =>
    stat(`${["CPU", "Memory", "Disk"][position]} allocated`, text, [amounts, meter(value, usageTone(value))]),
  );

/** A search box, whose text becomes the URL parameter `name` as it is typed. */
export function filter(label, name = "q", attributes = {}) {
  const value = current().params[name] ?? "";
  const plain = { spellcheck: "false", autocomplete: "off" };
  return h("input", { type: "search", name, value, "data-param": true, "data-key": name, placeholder: label, "aria-label": label, ...plain, ...attributes });
}

/** A list that sets the parameter `name` to exactly one value. Each option is `[value, text, count]`. */
export function picker(label, name, options) {
  const chosen = current().params[name] ?? "";
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen, 0]];
  return h("label.picker", { "data-key": name },
    muted(label),
    h("select", { name, "data-param": true, "aria-label": label },
      all.map(([value, text = value, count]) =>
        h("option", { value, selected: value === chosen, "data-key": value }, text, count !== undefined && ` (${number(count)})`),
      ),
    ),
  );
}

/** A row of links that set the parameter `name`. Each option is `[value, text, count]`. The first is the default. */
export function choices(label, name, options, { labelled = false } = {}) {
  const chosen = current().params[name] ?? options[0][0];
  return h("div.choices", { role: "group", "aria-label": label },
    labelled && muted(label),
    options.map(([value, text = value, count], position) =>
      h("a", { href: hrefWith({ [name]: position ? value : undefined }), "aria-current": value === chosen && "true", "data-key": value },
        text,
        count !== undefined && h("span.muted", number(count)),
      ),
    ),
  );
}

export const withCounts = (counts, text = (value) => value) => [
  ["", "All", counts.reduce((sum, [, count]) => sum + count, 0)],
  ...counts.map(([value, count]) => [value, text(value), count]),
];
