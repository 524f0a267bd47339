"""Chains for a node that is down, has a fault or a silent runner, or takes no work."""

from collections.abc import Iterator

from serai.explain.faults import machine_fault, runner_fault
from serai.explain.trouble import moves, steps
from serai.explain.trouble.facts import Records
from serai.model.chain import Chain, Change, Link, Severity, Step, Trouble
from serai.model.commands import command_line
from serai.model.node import Node
from serai.model.wording import capitalized
from serai.scheduling.reconcile import reasons


def needs_attention(node: Node) -> bool:
    return bool(node.status == "down" or node.drain or node.runner_trouble or (node.notes and node.fault))


def node_chains(node: Node, records: Records, now: float) -> Iterator[Chain]:
    def chain(kind: Trouble, severity: Severity, summary: str, cause: str, *next_steps: Step) -> Chain:
        link = Link(text=capitalized(cause))
        return Chain(
            kind=kind,
            severity=severity,
            summary=summary,
            cause=cause,
            node=node.name,
            node_id=node.id,
            links=(link,),
            next=next_steps,
        )

    def dated(found: Chain, change: Change | None) -> Chain:
        return (
            found.changed(since=change.time, links=(Link(text=change.text, time=change.time), *found.links))
            if change
            else found
        )

    if node.status == "down":
        start = Step(purpose=f"On {node.name}, start its probe and runner", command=command_line("agent"))
        purge = steps.on_record("Or forget it, if it is gone for good", "node purge", node.id)
        # One that was made ineligible first was most likely turned off on purpose.
        cause = "its probe sends no heartbeats, so the machine is off, cut off, or its probe has stopped"
        down = chain(
            "node-down", "warning" if node.eligible else "notice", f"Node {node.name} is down", cause, start, purge
        )
        yield dated(down, moves.node_change(records.history(node.id), reasons.LOST, now))
        return
    if (fault := runner_fault(node)) and (trouble := node.runner_trouble):
        if node.detached:
            cause = trouble.reason or "it does not trust this store with its tasks"
            step = steps.on_record("Have it follow this store, which stops its tasks", "node rejoin", node.id)
        else:
            fate = "its allocations are given up" if node.lost else "nobody knows whether its tasks run"
            cause = f"the machine's probe is heard from and its runner is not, so {fate}"
            step = Step(
                purpose=f"On {node.name}, start the runner, or read its log if it runs",
                command=command_line("worker runner"),
            )
        silent = chain("runner-silent", "critical", f"The runner of {node.name} is {trouble.status}", cause, step)
        advice = (Link(text=capitalized(fault.advice)),) * node.detached
        yield silent.changed(since=trouble.since, links=(*silent.links, *advice))
    if fault := machine_fault(node):
        step = steps.on_record(f"See the node; then {fault.advice}", "node status", node.id)
        yield chain("node-fault", "warning", f"Node {node.name} takes no new work", fault.seen, step)
    if not node.eligible and not node.drain:
        step = steps.on_record("Let it take work again", "node eligibility", node.id, flags=("-enable",))
        found = chain("ineligible", "notice", f"Node {node.name} takes no new work", "it is marked ineligible", step)
        marked = [each for each in records.history(node.id) if each.key == "eligibility"]
        if marked:
            by = f" by {marked[-1].actor}" if marked[-1].actor else ""
            link = Link(text=f"It was marked ineligible{by}, which a drain does too", time=marked[-1].time)
            found = found.changed(since=link.time, links=(link,))
        yield found
