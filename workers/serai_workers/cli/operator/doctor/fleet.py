"""Whether the nodes, their runners and their probes are healthy."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from serai.model.event import Event
from serai.model.node import Node
from serai.model.wording import counted, listed
from serai_workers.cli.operator.doctor.result import DoctorResult

# A fleet on which one of these fails everywhere simply does without it.
OPTIONAL_PROBES = ("consul", "docker", "podman")


def findings(nodes: Collection[Node]) -> Iterator[DoctorResult]:
    up = [node for node in nodes if node.status == "ready"]
    if not nodes:
        fix = "Start `serai agent` on each machine, or `serai worker probe` and `serai worker runner`."
        yield DoctorResult("nodes.status", "warning", "No node has joined, so every job will wait.", fix)
    elif down := sorted(node.name for node in nodes if node.status == "down"):
        message = f"{len(down):,} of {counted(len(nodes), 'node')} down: {listed(down, most=3)}."
        fix = "Start `serai agent` or `serai worker probe` there, or forget a node with `serai node purge NAME`."
        yield DoctorResult("nodes.status", "warning" if up else "failure", message, fix)
    else:
        yield DoctorResult("nodes.status", "ok", f"{counted(len(nodes), 'node')} up, none down.")
    if idle := sorted(node.name for node in up if not node.expects_runner):
        message = f"No runner on {counted(len(idle), 'node')}, where allocations stay pending: {listed(idle, most=3)}."
        yield DoctorResult(
            "nodes.runners", "warning", message, "Start `serai worker runner` on the probe's data folder."
        )
    yield from _runner_troubles(up)
    yield from _faults(up)
    if shared := sorted(name for name, count in Counter(node.name for node in up).items() if count > 1):
        message = f"Several nodes share a name, so commands reach only one of them by it: {listed(shared, most=3)}."
        yield DoctorResult("nodes.names", "warning", message, "Give each machine its own SERAI_NODE_NAME.")
    yield from _probes(up)


def refusals(events: Sequence[Event]) -> Iterator[DoctorResult]:
    """Warns if a second machine claimed a node's identity. `events` are the recent `node-refused` events."""
    if events:
        message = f"A machine was refused as node {events[-1].node_id[:8]}: {events[-1].data.get('reason')}."
        fix = "The last line of its probe's log says how to give it an identity of its own."
        yield DoctorResult("nodes.duplicates", "warning", message, fix)


def _runner_troubles(up: Sequence[Node]) -> Iterator[DoctorResult]:
    if silent := sorted(node.name for node in up if node.runner_trouble and not node.detached):
        message = (
            f"The runner is silent on {counted(len(silent), 'node')}: {listed(silent, most=3)}. Nothing is placed "
            "there, and what runs there is replaced after SERAI_RUNNER_LOST_AFTER_S."
        )
        yield DoctorResult(
            "nodes.silent", "failure", message, "Start `serai agent` or `serai worker runner` there, or read its log."
        )
    if detached := {node.name: node.runner_trouble.reason for node in up if node.runner_trouble and node.detached}:
        message = (
            f"The runner takes no orders on {counted(len(detached), 'node')}, and its tasks run on: "
            f"{listed(sorted(detached), most=3)}. On {min(detached)}: {detached[min(detached)]}."
        )
        fix = (
            "To keep the tasks, point the machine at its own cluster's Redis, or run `serai snapshot restore`. "
            "To start afresh, `serai node rejoin NAME` or `-all` stops those that this store does not want."
        )
        yield DoctorResult("nodes.detached", "failure", message, fix)


def _faults(up: Sequence[Node]) -> Iterator[DoctorResult]:
    if messages := {node.name: note.message for node in up for note in node.notes if note.blocks_placement}:
        message = (
            f"Nothing is placed on {counted(len(messages), 'node')}: {listed(sorted(messages), most=3)}. "
            f"On {min(messages)}, {messages[min(messages)]}."
        )
        yield DoctorResult(
            "nodes.faults", "failure", message, "Mend what it names; the node then takes work by itself."
        )


def _probes(up: Sequence[Node]) -> Iterator[DoctorResult]:
    failing: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for node in up:
        for note in node.notes:
            if note.failed:
                failing[note.probe][node.name] = note.message
    for probe, messages in sorted(failing.items()):
        if probe not in OPTIONAL_PROBES or len(messages) < len(up):
            name = min(messages)
            message = (
                f"The {probe} probe fails on {counted(len(messages), 'node')}. On {name}: {messages[name].rstrip('.')}."
            )
            yield DoctorResult(
                "nodes.probes", "warning", message, "Mend the cause; `serai probe` there shows whether it is."
            )
