"""What a new allocation waits for. The store frees a claim when a stop is decided, and the stop itself takes time."""

import time
from collections.abc import Callable, Sequence

from serai.model.allocation import Allocation
from serai.model.job import SECOND, TaskGroup
from serai.model.problem import UnavailableError
from serai.store import allocations, nodes
from serai.store.connection import Store
from serai_workers.runner.allocation.runner import AllocationRunner

# Beyond the time that a stop may take, for a runner that has died on a node that is still up.
PATIENCE_S = 30


class Holds:
    def __init__(self, store: Store, unfinished: Callable[[], Sequence[AllocationRunner]]) -> None:
        self._store, self._unfinished = store, unfinished

    def reason(self, allocation: Allocation, group: TaskGroup, since: float) -> str:
        """What must end first, or the empty text."""
        wanted = set(allocation.claim.tokens())
        for runner in self._unfinished():
            other = runner.assignment.allocation
            if other.id == allocation.id or not runner.stopping:
                continue
            if other.id == allocation.previous_id or other.preempted_by == allocation.id:
                return f"Waiting for allocation {other.id[:8]}, which this one replaces, to stop"
            if wanted.intersection(other.claim.tokens()):
                return f"Waiting for allocation {other.id[:8]} to free its ports or cores"
        longest_ns = group.shutdown_delay_ns + sum(
            task.shutdown_delay_ns + task.kill_timeout_ns for task in group.tasks
        )
        if allocation.previous_id and time.monotonic() < since + longest_ns / SECOND + PATIENCE_S:
            try:
                return self._elsewhere(allocation)
            except UnavailableError:
                return "Waiting for Redis, to learn whether the previous allocation has stopped"
        return ""

    def _elsewhere(self, allocation: Allocation) -> str:
        for previous in allocations.load(self._store, [allocation.previous_id]):
            if previous.node_id == allocation.node_id or previous.live or previous.client_status != "running":
                continue
            node = nodes.get(self._store, previous.node_id)
            if node and node.has_runner and node.status == "ready":
                return f'Waiting for allocation {previous.id[:8]} on node "{node.name}" to stop'
        return ""
