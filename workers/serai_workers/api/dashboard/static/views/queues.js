// The queues, their workers, failing probes and the event log.

import { actions } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { eventTable } from "../events.js";
import { counted, number, withCode } from "../format.js";
import { badge, heading, jobLink, muted, nodeLink, section, stat } from "../parts.js";
import { NUMBER, table, WIDE } from "../table.js";

const SLOW_S = 10;

const QUEUES = [
  ["Queue", (queue) => h("strong", queue.name)],
  ["Due", (queue) => number(queue.due), NUMBER],
  ["Oldest", (queue) => (queue.due ? badge(queue.oldest.text, queue.oldest.value > SLOW_S ? "bad" : "plain") : muted("–")), NUMBER],
  ["In hand", (queue) => number(queue.leased), NUMBER],
  ["Timers", (queue) => number(queue.timers), NUMBER],
  ["Parked", (queue) => (queue.parked ? badge(number(queue.parked), "bad") : "0"), NUMBER],
  ["Workers", ({ workers }) => h("span.run", workers.length ? workers.map((name) => badge(name, "good")) : badge("none", "bad")), WIDE],
];
const PARKED = [
  ["Queue", ([queue]) => queue],
  ["Item", ([, item]) => (item.startsWith("job:") ? jobLink(item.slice(4)) : h("code", item)), WIDE],
  ["Action", ([, , offers]) => actions(offers)],
];
const PROBES = [
  ["Probe", (row) => row.probe],
  ["Nodes", (row) => number(row.nodes), NUMBER],
  ["Such as", (row) => nodeLink(row.node, row.node_id)],
  ["Which says", (row) => row.message, WIDE],
];

export const tab = "queues";
export const title = () => "Queues and workers";
export const load = () => get("queues");

export function render(data) {
  const workers = data.queues.reduce((sum, queue) => sum + queue.workers.length, 0);
  return [
    heading("Queues and workers"),
    h("div.stats",
      stat("Queue workers", number(workers), "seen in the last 5 s", data.queues.every((queue) => queue.workers.length) ? "plain" : "bad"),
      stat("Nodes with a runner", number(data.runners), `of ${number(data.up)} that are up`),
      stat("Mean wake latency", data.wakes ? `${number(Math.round(data.wake_s * 1000))} ms` : "–", `over ${counted(data.wakes, "wake-up")}`),
      stat("Placed by the audit", number(data.audit_placed), "missed wake-ups; should stay 0", data.audit_placed ? "bad" : "plain"),
    ),
    table(QUEUES, data.queues, { key: (queue) => queue.name }),
    data.parked.length > 0 && section("Parked work",
      h("p.muted", withCode("Each failed five times in a row. Its worker's log has the cause, and `serai queue retry` has it tried again.")),
      table(PARKED, data.parked, { key: (pair) => pair.slice(0, 2).join(" ") }),
    ),
    data.probes.length > 0 && section("Failing probes", table(PROBES, data.probes, { key: (row) => row.probe })),
    section("Latest events", eventTable(data.events)),
  ];
}
