"""Whether the workers are there and keep up, and how the nodes are."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from serai.model.node import Node
from serai.scheduling.explain.wording import counted, listed
from serai.store.inbox import QueueStatus
from serai_workers.cli import output
from serai_workers.cli.doctor.finding import Finding

BEHIND_S = 10
# A fleet on which one of these fails everywhere simply does without it.
OPTIONAL_PROBES = ("consul", "docker")

_WITHOUT = {
    "validator": "no submitted job is stored",
    "placement": "nothing is placed",
    "keeper": "silent nodes are not marked down and timers do not run",
}


def workers(queues: Sequence[QueueStatus]) -> Iterator[Finding]:
    for queue in queues:
        check, start = f"workers.{queue.name}", f"`serai worker {queue.name}`"
        due = f"{counted(queue.due, 'item')} due" + (
            f", the oldest for {output.span(queue.oldest_s)}" * bool(queue.due)
        )
        if not queue.workers:
            message = f"None is running, so {_WITHOUT[queue.name]}; {due}."
            yield Finding(check, "failure", message, f"Start {start}, or `serai dev` on a single machine.")
        elif queue.oldest_s > BEHIND_S:
            message = f"{len(queue.workers)} running, but behind: {due}."
            yield Finding(check, "warning", message, f"Read its log for errors, or start another {start}.")
        else:
            yield Finding(check, "ok", f"{len(queue.workers)} running; {due}.")
    if parked := [f"{item} ({queue.name})" for queue in queues for item in queue.parked]:
        message = f"{counted(len(parked), 'item')} kept failing and will not be tried again: {listed(parked, most=3)}."
        yield Finding(
            "workers.parked", "failure", message, "Find the cause in the worker's log, then `serai queue retry`."
        )
    else:
        yield Finding("workers.parked", "ok", "No work is parked.")


def audit(placed: int) -> Finding:
    if not placed:
        return Finding("workers.audit", "ok", "No wake-up has been missed.")
    message = f"The audit has placed {counted(placed, 'job')} that no change had woken, up to a minute late."
    return Finding(
        "workers.audit", "warning", message, 'This is a bug: report it, with placement\'s "audit" log lines.'
    )


def fleet(nodes: Collection[Node]) -> Iterator[Finding]:
    up = [node for node in nodes if node.status == "ready"]
    if not nodes:
        fix = "Start `serai worker probe` and `serai worker runner` on each machine."
        yield Finding("nodes.status", "warning", "No node has joined, so every job will wait.", fix)
    elif down := sorted(node.name for node in nodes if node.status == "down"):
        message = f"{len(down):,} of {counted(len(nodes), 'node')} down: {listed(down, most=3)}."
        fix = "Start `serai worker probe` there, or forget one that is gone with `serai node purge NAME`."
        yield Finding("nodes.status", "warning" if up else "failure", message, fix)
    else:
        yield Finding("nodes.status", "ok", f"{counted(len(nodes), 'node')} up, none down.")
    if idle := sorted(node.name for node in up if not node.has_runner):
        message = f"No runner on {counted(len(idle), 'node')}, where allocations stay pending: {listed(idle, most=3)}."
        yield Finding("nodes.runners", "warning", message, "Start `serai worker runner` on the probe's data folder.")
    yield from _probes(up)


def _probes(up: Sequence[Node]) -> Iterator[Finding]:
    failing: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for node in up:
        for note in node.notes:
            if note.failed:
                failing[note.probe][node.name] = note.message
    for probe, said in sorted(failing.items()):
        if probe not in OPTIONAL_PROBES or len(said) < len(up):
            name = min(said)
            message = f"The {probe} probe fails on {counted(len(said), 'node')}. On {name}: {said[name].rstrip('.')}."
            yield Finding(
                "nodes.probes", "warning", message, "Mend the cause; `serai probe` there shows whether it is."
            )
