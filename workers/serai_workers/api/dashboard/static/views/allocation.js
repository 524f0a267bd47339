// One allocation: why it is in trouble, its tasks with their events, logs and use, its checks, ports and files.

import { actions } from "../actions.js";
import { allocationStatus } from "../allocations.js";
import { get } from "../api.js";
import { chains } from "../chains.js";
import { h } from "../dom.js";
import { ago, number } from "../format.js";
import { allocationLink, badge, choices, empty, evaluationLink, facts, heading, jobLink, muted, nodeLink, section, toolbar } from "../parts.js";
import { hrefWith } from "../route.js";
import { NUMBER, table, WIDE } from "../table.js";
import { taskFiles } from "../task-files.js";
import "../task-log.js";
import { usagePlots } from "../usage-plots.js";

const CHECK_TONES = { passing: "good", warning: "warn", critical: "bad", pending: "info" };

const when = (time) => (time ? ago(time) : null);
const exitCode = (code) => code !== null && badge(code, code ? "bad" : "good");
const peak = (use) => (use?.peak ? [use.peak.text, muted(` of ${use.asked.text}`)] : muted("not measured"));

const taskColumns = (chosen) => [
  ["Task", (task) => h("a.name", { href: hrefWith({ task: task.name }), "aria-current": task === chosen && "true" }, task.name)],
  ["State", (task) => h("span.run", badge(task.state), task.oom_kills > 0 && badge("killed for memory", "bad"))],
  ["Driver", (task) => [task.driver, task.role && muted(` ${task.role}`)]],
  ["Restarts", (task) => number(task.restarts), NUMBER],
  ["Last exit code", (task) => exitCode(task.exit_code), NUMBER],
  ["Peak CPU", (task) => peak(task.cpu), NUMBER],
  ["Peak memory", (task) => peak(task.memory), NUMBER],
  ["Started", (task) => when(task.started_at)],
  ["Ended", (task) => when(task.finished_at)],
];
const EVENTS = [
  ["When", (event) => ago(event.time)],
  ["Event", (event) => event.type],
  ["Exit code", (event) => exitCode(event.exit_code), NUMBER],
  ["Message", (event) => event.message, WIDE],
];
const CHECKS = [
  ["Check", (check) => h("span.name", check.name)],
  ["Service", (check) => h("span.key", check.service)],
  ["Status", (check) => h("span.run", badge(check.status, CHECK_TONES[check.status] ?? "plain"), when(check.since))],
  ["Output", (check) => check.output, WIDE],
];
const PORTS = [
  ["Label", (port) => h("span.name", port.label)],
  ["Address", (port) => h("code", port.address)],
  ["Inside", (port) => port.to || muted("the same")],
  ["Host network", (port) => port.host_network, WIDE],
];

export const tab = "jobs";
export const title = (data) => data.allocation.title;
export const load = ({ allocation }) => get("allocation", { allocation });

/** The task that the address names, or else the one most worth a look. */
function chosenTask(tasks, name) {
  const tests = [(each) => each.name === name, (each) => each.state === "failed", (each) => each.restarts, (each) => !each.role, () => true];
  return tests.map((test) => tasks.find(test)).find(Boolean);
}

export function render({ allocation, tasks, checks, ports, lacks, actions: offers }, params, want) {
  const task = chosenTask(tasks, params.task);
  const of = (text) => (tasks.length > 1 ? `${text} of ${task.name}` : text);
  return [
    heading(allocation.title, allocationStatus(allocation), actions(offers)),
    summary(allocation),
    chains(want, { allocation: allocation.id }),
    section("Tasks", table(taskColumns(tasks.length > 1 && task), tasks, { key: (each) => each.name, none: "No task has been reported" })),
    checks.length > 0 && section("Checks", table(CHECKS, checks, { key: (each) => `${each.service} ${each.name}` })),
    task && [
      section(of("CPU and memory"), usagePlots(want, allocation.id, task, params.span)),
      section(of("Logs"), lacks.logs ? lacking("logs", lacks.logs) : logs(allocation.id, task, params.stream)),
      section(of("Events"), table(EVENTS, task.events, { key: (event) => `${event.time} ${event.type}`, none: "No events yet" })),
    ],
    ports.length > 0 && section("Ports", table(PORTS, ports, { key: (port) => port.label })),
    section("Files", lacks.files ? lacking("files", lacks.files) : taskFiles(want, allocation.id, params)),
  ];
}

const lacking = (part, right) => empty(`This token may not read the ${part}`, `That needs ${right}.`);

function summary(allocation) {
  const { address, devices, volumes, notes } = allocation;
  const others = { Replaces: allocation.previous_id, "Replaced by": allocation.next_id, "Preempted by": allocation.preempted_by };
  return facts([
    ["ID", h("code", allocation.id)],
    ["Job", [jobLink(allocation.job), muted(` version ${allocation.version}`)]],
    ["Node", nodeLink(allocation.node, allocation.node_id)],
    ["Asked for", `${allocation.cpu.text}, ${allocation.memory.text} of memory, ${allocation.disk.text} of disk`],
    ["Created", ago(allocation.created_at)],
    allocation.eval_id && ["Evaluation", evaluationLink(allocation.eval_id)],
    address && ["Address", h("code", address)],
    devices.length && ["Devices", devices.join(", ")],
    volumes.length && ["Volumes", volumes.join(", ")],
    ...Object.entries(others).map(([label, id]) => id && [label, allocationLink(id)]),
    notes.length && ["Note", notes.join(". ")],
  ]);
}

const hasCrashed = ({ state, restarts, exit_code: code, events }) =>
  state === "failed" || (restarts > 0 && code > 0 && !events.some((event) => event.type === "Restart Signaled"));

/** The order of the streams is settled when a task is first shown, so that the log does not change under its reader. */
let opened = {};

function logs(allocation, task, chosen) {
  const key = `${allocation} ${task.name}`;
  if (opened.key !== key) opened = { key, streams: hasCrashed(task) ? ["stderr", "stdout"] : ["stdout", "stderr"] };
  const { streams } = opened;
  const stream = streams.includes(chosen) ? chosen : streams[0];
  return [
    toolbar(choices("Stream", "stream", streams.map((each) => [each]))),
    h("task-log", { "data-key": `${task.name} ${stream}`, data: { allocation, task: task.name, stream, state: task.state } }),
  ];
}
