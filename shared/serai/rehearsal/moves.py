"""Reads from a job that was played out where its allocations went."""

from collections.abc import Iterator
from typing import Literal

from serai.model.allocation import Allocation
from serai.model.rehearsal import Move
from serai.rehearsal.playout import PlayedJob
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.reconcile import reasons

_UNSUITED = (reasons.MIGRATED, reasons.NODE_UNSUITED, reasons.DEVICE_FAILED)


def moves_of(job: PlayedJob, table: NodeTable) -> list[Move]:
    """Every allocation that leaves its node or is meant to, and then every one that is placed in nobody's place."""
    before, is_system = {each.id: each for each in job.before.allocations}, job.before.stored.job.is_system
    placed = {slot_of(each, is_system): each for each in job.after.allocations if each.id not in before and each.live}
    moves = []
    for allocation in _touched(job, before, table):
        successor = placed.pop(slot_of(allocation, is_system), None)
        if (cause := _cause(allocation, table)) is None:
            continue
        outcome: Literal["placed", "waits", "ends", "stays"] = "waits"
        if successor:
            outcome = "placed"
        elif cause == "drained" and allocation.live:
            outcome = "stays"
        elif (is_system and cause != "evicted") or allocation.desired_description in reasons.FINAL:
            outcome = "ends"
        moves.append(
            Move(
                job=allocation.job_key,
                group=allocation.group,
                allocation=allocation.name,
                allocation_id=allocation.id,
                cause=cause,
                outcome=outcome,
                from_node=allocation.node,
                to_node=successor.node if successor else "",
                evicted_by=job.evicted_by.get(allocation.id, ""),
            )
        )
    return [*moves, *map(_new, placed.values())]


def slot_of(allocation: Allocation, is_system: bool) -> tuple[str, str | int, bool]:
    """Equal for an allocation and whatever takes its place."""
    if is_system:
        return allocation.group, allocation.node_id, False
    return allocation.group, allocation.index, allocation.canary


def _touched(job: PlayedJob, before: dict[str, Allocation], table: NodeTable) -> Iterator[Allocation]:
    """Of those that were live, the ones that were changed or that a drain waits for, as they are afterwards."""
    is_system = job.before.stored.job.is_system
    waited_for = {
        node.id
        for node in table.unavailable()
        if node.lost or (node.drain and not (is_system and node.drain.ignore_system_jobs))
    }
    for allocation in job.after.allocations:
        old = before.get(allocation.id)
        if old and (allocation.node_id in waited_for or (old is not allocation and not allocation.live)) and old.live:
            yield allocation


def _cause(allocation: Allocation, table: NodeTable) -> Literal["lost", "drained", "evicted", "unsuited"] | None:
    """None where its own job ends it, as in an update."""
    node = table.get(allocation.node_id)
    if allocation.desired_status == "evict":
        return "evicted"
    if node is None or node.lost:
        return "lost"
    if node.drain:
        return "drained"
    return "unsuited" if allocation.desired_description in _UNSUITED else None


def _new(allocation: Allocation) -> Move:
    return Move(
        job=allocation.job_key,
        group=allocation.group,
        allocation=allocation.name,
        allocation_id="",
        cause="new",
        outcome="placed",
        from_node="",
        to_node=allocation.node,
    )
