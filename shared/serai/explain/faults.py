"""Faults that keep a node from taking work, such as a silent runner or a full disk, and the allocations they hide."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from serai.model.allocation import Allocation
from serai.model.commands import command_line
from serai.model.deployment import Deployment
from serai.model.explanation import AllocationName, Unreported
from serai.model.node import Node

START_RUNNER = "start `serai worker runner` there"


class NodeFault(NamedTuple):
    seen: str
    need: str
    """To follow the word "needs"."""
    advice: str


def runner_fault(node: Node) -> NodeFault | None:
    """What is wrong with the node's runner. None for one that takes orders, and for a node that never had one."""
    trouble = node.runner_trouble
    if trouble is None:
        return None
    if not node.detached:
        need = f"a runner that is heard from (its own is {trouble.status})"
        return NodeFault(f"runner {trouble.status}", need, f"{START_RUNNER}, or read its log if it runs")
    advice = (
        "to keep its tasks, point it at its own cluster's Redis or restore a snapshot; "
        f"to start afresh, run `{command_line('node rejoin', node.name)}`"
    )
    why = f": {trouble.reason}" if trouble.reason else ""
    return NodeFault("runner detached", f"a runner that takes orders (its own is detached{why})", advice)


def machine_fault(node: Node) -> NodeFault | None:
    """The first thing that a probe says is wrong with the machine."""
    for note in node.notes:
        if note.blocks_placement:
            advice = "free space on that disk, or make it writable" if note.probe == "disk_space" else "fix that"
            return NodeFault(
                note.message, f"its fault cleared ({note.message})", f"{advice}; it then takes work by itself"
            )
    return None


def faults_of(node: Node) -> list[NodeFault]:
    return list(filter(None, (runner_fault(node), machine_fault(node))))


def with_runner(node: Node) -> Node:
    return node.changed(has_runner=True, runner_trouble=None)


def without_machine_fault(node: Node) -> Node:
    return node.changed(notes=tuple(note for note in node.notes if not note.blocks_placement))


def unreported(allocations: Iterable[Allocation], node_of: Callable[[str], Node | None]) -> tuple[Unreported, ...]:
    """The unknown ones among the allocations, by node."""
    by_node: dict[tuple[str, str], list[AllocationName]] = {}
    for each in allocations:
        if each.unknown:
            by_node.setdefault((each.node, each.node_id), []).append(AllocationName.of(each))
    found = []
    for (name, node_id), names in sorted(by_node.items()):
        cause, fix = _cause_and_fix(node_of(node_id))
        found.append(Unreported(node=name, node_id=node_id, cause=cause, fix=fix, allocations=tuple(names)))
    return tuple(found)


def without_unknown(deployment: Deployment, allocations: Iterable[Allocation]) -> Deployment:
    """A deployment that has ended keeps its last counts. This takes from the healthy what has since become unknown."""
    if deployment.active:
        return deployment
    unknown = Counter(
        a.group for a in allocations if a.unknown and a.state.healthy and a.deployment_id == deployment.id
    )
    groups = {
        name: group.changed(healthy=max(0, group.healthy - unknown[name]), unknown=unknown[name])
        for name, group in deployment.groups.items()
    }
    return deployment.changed(groups=groups)


def _cause_and_fix(node: Node | None) -> tuple[str, str]:
    """Why nobody reports on a node's allocations, and what would end that."""
    if node and node.status == "down":
        purge = command_line("node purge", node.name)
        fix = f"start its probe and its runner or, if it is gone for good, run `{purge}`"
        return "node down", fix
    if node and (fault := runner_fault(node)):
        return fault.seen, fault.advice
    return "job not evaluated since the node changed", "if that lasts, check that a placement worker runs"
