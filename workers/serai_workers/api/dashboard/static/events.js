// Entries of the event log.

import { h } from "./dom.js";
import { ago } from "./format.js";
import { allocationLink, evaluationLink, jobLink, muted, nodeLink, valueOf } from "./parts.js";
import { table, WIDE } from "./table.js";

const IDS = { evaluation: evaluationLink, allocation: allocationLink, deployment: (id) => id.slice(0, 8) };

export const change = (event) => [valueOf(event.old), muted(" → "), valueOf(event.new)];

export function about(event) {
  const details = Object.entries(event.data).map(([name, value]) =>
    muted(`${name} `, Object.hasOwn(IDS, name) && value ? IDS[name](String(value)) : String(value)),
  );
  return h("span.run",
    event.job_id && jobLink(`${event.namespace}/${event.job_id}`) || null,
    event.node_id && nodeLink(event.node || event.node_id.slice(0, 8), event.node_id) || null,
    event.key && h("span", h("code", event.key), muted(": "), change(event)) || null,
    details,
    event.actor && muted(`by ${event.actor}`) || null,
  );
}

export const eventTable = (events) =>
  table(
    [
      ["When", (event) => ago(event.time)],
      ["Event", (event) => event.type.replaceAll("-", " ")],
      ["About", about, WIDE],
    ],
    events,
    { key: (event) => event.index, none: "Nothing has happened yet" },
  );
