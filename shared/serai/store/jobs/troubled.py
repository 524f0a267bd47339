"""The index of allocations whose reports show trouble, so that nobody has to read them all to find those.

It only names candidates. An entry lasts until a report shows no trouble, or the allocation is collected.
"""

from collections import defaultdict
from typing import NamedTuple

from serai.model.allocation import Allocation, AllocationState
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import pairs
from serai.store.redis.transaction import Transaction

# More urgent than any time, for trouble that lasts without further reports.
_STANDING = 10**12


class Entry(NamedTuple):
    urgency: int
    """When it was last reported, in seconds, or more than that for trouble that stands."""
    allocation_id: str


def index(transaction: Transaction, allocation: Allocation, state: AllocationState, now: float) -> None:
    """Brings the allocation's entry in line with its new state."""
    if _is_standing(state) or _has_failed(state):
        urgency = int(now) + _STANDING * _is_standing(state)
        transaction.call("HSET", keys.TROUBLED, allocation.id, f"{urgency} {allocation.job_key}")
    elif _is_standing(allocation.state) or _has_failed(allocation.state):
        transaction.call("HDEL", keys.TROUBLED, allocation.id)


def by_job(store: Store) -> dict[str, list[Entry]]:
    """Each job's entries, the most urgent first."""
    found: dict[str, list[Entry]] = defaultdict(list)
    for allocation_id, text in pairs(store.call("HGETALL", keys.TROUBLED)).items():
        urgency, _, job = text.partition(" ")
        if urgency.isdecimal():
            found[job].append(Entry(int(urgency), allocation_id))
    return {job: sorted(entries, reverse=True) for job, entries in found.items()}


def _is_standing(state: AllocationState) -> bool:
    waits = any(task.needs or (task.state == "pending" and task.restarts) for task in state.tasks.values())
    return not state.finished and (waits or bool(state.failing_checks))


def _has_failed(state: AllocationState) -> bool:
    restarted = not state.finished and any(task.restarts or task.failed for task in state.tasks.values())
    return restarted or state.status == "failed" or state.healthy is False
