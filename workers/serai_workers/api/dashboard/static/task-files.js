// Browsing an allocation's folder. A file is shown as text, whatever it holds.

import { h } from "./dom.js";
import { ago } from "./format.js";
import { loading, muted } from "./parts.js";
import { hrefWith } from "./route.js";
import { NUMBER, pagedTable, WIDE } from "./table.js";

const pathLink = (parts, text, attributes) => h("a.name", { href: hrefWith({ path: parts.join("/") || undefined }), ...attributes }, text);

export function taskFiles(want, allocation, { path = "", filespage }) {
  const parts = path.split("/").filter(Boolean);
  const { value, error } = want("allocation/files", { allocation, path, page: filespage });
  const trail = [allocation.slice(0, 8), ...parts].map((name, depth) => [
    depth > 0 && muted(" / "),
    pathLink(parts.slice(0, depth), name, { "aria-current": depth === parts.length && "location" }),
  ]);
  return [
    h("nav.trail", { "aria-label": "Path" }, trail),
    error ? h("p.problem", error) : !value ? loading("Asking its runner…") : value.entries ? folder(value.entries, parts) : file(value),
  ];
}

const folder = (entries, parts) =>
  pagedTable(
    [
      ["Name", (entry) => pathLink([...parts, entry.name], entry.is_dir ? `${entry.name}/` : entry.name), WIDE],
      ["Size", (entry) => !entry.is_dir && entry.size.text, NUMBER],
      ["Mode", (entry) => h("code", entry.mode)],
      ["Modified", (entry) => ago(entry.modified_at)],
    ],
    entries,
    { key: (entry) => entry.name, name: "files", none: "This folder is empty" },
  );

function file({ text, size, shown, command }) {
  const amount = text === null ? `It holds ${size.text} that are not text.` : shown ? `The first ${shown.text} of ${size.text}.` : `${size.text}.`;
  return h("div.file",
    text ? h("pre", { tabindex: 0, role: "group", "aria-label": "The file's text" }, text) : null,
    h("p.muted", amount, (text === null || shown) && [" For all of it: ", h("code.command", command)]),
  );
}
