// Choosing nodes on the fleet map, and seeing what losing or draining them would do.

import { get } from "../api.js";
import { h } from "../dom.js";
import "../fleet-map.js";
import { counted, number, withCode } from "../format.js";
import { choices, empty, heading, loading, muted, picker } from "../parts.js";
import { rehearsalReport } from "../rehearsal.js";
import { current, hrefWith } from "../route.js";

// The address holds the choice, so one node is taken out only of a selector whose other nodes would fit there.
const MOST_SPELLED_OUT = 300;
const ENTRY = "A name, web-* or KEY=VALUE";

const selectors = () => (current().params.nodes ?? "").split("\n").filter(Boolean);
const hrefChoosing = (chosen) => hrefWith({ nodes: [...new Set(chosen)].join("\n") || undefined });
const toggled = (selector) => (selectors().includes(selector) ? selectors().filter((each) => each !== selector) : [...selectors(), selector]);

export const tab = "rehearsal";
export const title = () => "Rehearsal";

let cached = {};
/** What is in the box for a selector, which an update of the page would otherwise empty. */
let typed = "";

export async function load({ nodes, by, group }) {
  const previous = cached;
  const [fleet, offered] = await Promise.all([get("fleet", { group, layout: previous.digest }), get("rehearsal-choices", { nodes, by })]);
  cached = { digest: fleet.digest, layout: fleet.layout ?? previous.layout };
  return { ...offered, map: { ...cached.layout, cells: fleet.cells, averages: fleet.averages } };
}

export function render(data, params, want) {
  const top = heading("Rehearsal", muted("The scheduler runs on a copy of the cluster, and nothing is changed"));
  if (!data.map.cells.length) return [top, empty("No node has joined yet")];
  const selected = new Set(data.chosen.flatMap(({ ids }) => ids));
  return [
    top,
    h("div.card.map", { "data-key": "map" },
      h("div.toolbar",
        choices("What if they were", "as", [["lose", "lost"], ["drain", "drained"]], { labelled: true }),
        choices("Group", "group", [["pool"], ["datacenter"], ["class"]], { labelled: true }),
        muted("Click a node, or press m, the arrows and Space"),
      ),
      h("fleet-map", { data: { ...data.map, selected }, on: { pick: ({ detail }) => pick(detail, data.chosen) } }),
    ),
    byAttribute(data),
    data.chosen.length > 0 && chosenList(data.chosen, selected.size),
    h("div", { "data-key": "result" }, result(data, params, want)),
  ];
}

function pick(id, chosen) {
  const idsOf = (selector) => chosen.find((each) => each.selector === selector)?.ids ?? [selector];
  const holding = selectors().filter((selector) => idsOf(selector).includes(id));
  const without = (selector) =>
    holding.includes(selector) && idsOf(selector).length <= MOST_SPELLED_OUT ? idsOf(selector).filter((each) => each !== id) : [selector];
  location.replace(hrefChoosing(holding.length ? selectors().flatMap(without) : [...selectors(), id]));
}

function byAttribute({ keys, by, values, all_values: total, each_command: eachCommand }) {
  const add = (event) => {
    event.preventDefault();
    if (typed.trim()) location.hash = hrefChoosing([...selectors(), typed.trim()]);
    typed = event.target.elements.selector.value = "";
  };
  const input = ({ target }) => (typed = target.value);
  // The page's own Enter would take the focus away before the form is sent.
  const keydown = (event) => event.key === "Enter" && event.stopPropagation();
  return h("div.card.chooser", { "data-key": "chooser" },
    h("div.toolbar",
      picker("Choose by", "by", keys.map((key, position) => [position ? key : "", key])),
      h("form", { on: { submit: add } },
        h("input", { name: "selector", placeholder: ENTRY, "aria-label": ENTRY, spellcheck: "false", autocomplete: "off", value: typed, on: { input, keydown } }),
        h("button", "Add"),
      ),
    ),
    h("div.choices", { role: "group", "aria-label": `Values of ${by}` },
      values.map(([value, count]) =>
        h("a", { href: hrefChoosing(toggled(`${by}=${value}`)), "aria-current": selectors().includes(`${by}=${value}`) && "true", "data-key": value },
          value || '""', h("span.muted", number(count)),
        ),
      ),
      total > values.length && muted(`and ${number(total - values.length)} more, which can be typed above`),
    ),
    h("p", muted("To try each of these by itself: "), h("code.command", eachCommand)),
  );
}

const chosenList = (chosen, count) =>
  h("div.chosen", { role: "group", "aria-label": "Chosen nodes", "data-key": "chosen" },
    h("strong", `${counted(count, "node")} chosen`),
    chosen.map(({ selector, label, error }) =>
      h(`a.chip${error ? ".problem" : ""}`, { href: hrefChoosing(toggled(selector)), "aria-label": `Remove ${label}`, "data-key": selector }, label, " ×"),
    ),
    h("a", { href: hrefChoosing([]), "data-key": "\nclear" }, "Clear"),
  );

function result({ chosen }, params, want) {
  if (!chosen.length) return empty("Choose the nodes to lose", "The page then shows what would move, what would wait, and why.");
  const { value, error } = want("rehearsal", { [params.as === "drain" ? "drain" : "lose"]: chosen.map((each) => each.selector).join("\n") });
  if (error) return h("p.problem", { role: "alert" }, withCode(error));
  return value ? rehearsalReport(value) : loading("Rehearsing…");
}
