// The table that every view uses: its sorting, its paging, and its layout on a narrow screen.

import { h } from "./dom.js";
import { number } from "./format.js";
import { empty } from "./parts.js";
import { current, hrefWith } from "./route.js";

export const NUMBER = { kind: "number" };
export const WIDE = { kind: "wide" };

const NATURAL = new Intl.Collator("en", { numeric: true });

/**
 * Each column is `[title, cell(row), { kind, sort, by }]`, where `kind` is a class.
 * A column with `by(row)` is sorted here by that value. One with `sort` names an order that the server knows.
 * `sorted` is the order until one is chosen, and `name` prefixes the table's parameters in the address.
 */
export function table(columns, rows, { key, none = "Nothing matches", hint = "", name = "", sorted = "" } = {}) {
  if (!rows.length) return empty(none, hint);
  const shown = columns.filter(Boolean).map(([title, cell, options]) => column(title, cell, options));
  const param = `${name}sort`;
  const [, minus, order] = (current().params[param] ?? sorted).match(/^(-?)(.*)$/s);
  const head = shown.map(({ title, kind, sort }) =>
    h("th", { scope: "col", class: kind, "aria-sort": sort === order && direction(kind, minus) },
      sort ? h("a.sort", { href: hrefWith({ [param]: sort === order && !minus ? `-${sort}` : sort }) }, title) : title,
    ),
  );
  const body = inOrder(rows, shown.find(({ sort }) => sort === order), minus).map((row) =>
    h("tr", { "data-key": key?.(row) }, shown.map(({ label, cell, kind }) => h("td", { class: kind, "data-label": label }, h("div", cell(row))))),
  );
  const labels = shown.map(({ label }) => label).join(", ");
  // It takes focus so that the arrow keys can scroll it.
  return h("div.table", { "data-key": `table ${name} ${shown[0].label}`, tabindex: 0, role: "group", "aria-label": `Table: ${labels}` },
    h("table", h("thead", h("tr", head)), h("tbody", body)),
  );
}

function column(title, cell, { kind, by, sort } = {}) {
  const label = h("span", title).textContent;
  return { title, label, cell, kind, by, sort: sort ?? (by && label.toLowerCase()) };
}

/** Figures start with the largest, and text with A. */
const isFigure = (kind) => kind === "number" || kind === "share";
const direction = (kind, minus) => (isFigure(kind) === Boolean(minus) ? "ascending" : "descending");

function inOrder(rows, { by, kind } = {}, minus) {
  if (!by) return rows;
  const sign = direction(kind, minus) === "ascending" ? 1 : -1;
  const compare = (a, b) => (typeof a === "string" || typeof b === "string" ? NATURAL.compare(a ?? "", b ?? "") : (a ?? 0) - (b ?? 0));
  return rows.toSorted((a, b) => sign * compare(by(a), by(b)));
}

export function pager({ page, size, total }, param = "page") {
  if (total <= size) return null;
  // On the first and last pages a link stays focusable, so that turning the page does not drop the focus.
  const turn = (text, rel, to, possible) =>
    h("a.button", possible ? { href: hrefWith({ [param]: to }), rel } : { role: "link", tabindex: -1, "aria-disabled": "true" }, text);
  return h("div.pager", { "data-key": param, role: "group", "aria-label": "Pages" },
    h("span.muted", `${number((page - 1) * size + 1)}–${number(Math.min(page * size, total))} of ${number(total)}`),
    turn("Previous", "prev", page - 1, page > 1),
    turn("Next", "next", page + 1, page * size < total),
  );
}

export const pagedTable = (columns, page, options = {}) => [table(columns, page.rows, options), pager(page, `${options.name ?? ""}page`)];
