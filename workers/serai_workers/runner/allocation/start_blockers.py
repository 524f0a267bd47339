"""Finds what a new allocation must wait for: the store frees resources when a stop is decided, not when it is done."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from serai.model.allocation import Allocation, writers_conflict
from serai.model.assignment import stop_time_s
from serai.model.job import TaskGroup
from serai.model.problem import SeraiError, UnavailableError
from serai.node_api.protocol import NodeApi
from serai_workers.runner.allocation.predecessors import Lineage
from serai_workers.runner.allocation.runner import AllocationRunner

# How long to wait past the time that a stop may take. By then the other node's runner has probably died.
EXTRA_WAIT_S = 30


class StartBlockers:
    def __init__(self, api: NodeApi, unfinished: Callable[[], Sequence[AllocationRunner]], max_disk_mb: int) -> None:
        self._api, self._unfinished, self._max_disk_mb = api, unfinished, max_disk_mb

    def reason(self, allocation: Allocation, group: TaskGroup, since: float, lineage: Lineage) -> str:
        """What must end before the allocation starts. Empty if nothing must, and the lineage has then been traced."""
        if lineage.incoming is None:
            if reason := self._until_stopped(allocation, group, time.monotonic() - since, lineage):
                return reason
            if group.ephemeral_disk.migrate and lineage.elsewhere:
                self._migrate(allocation, group, lineage)
        if lineage.incoming and not lineage.incoming.done.is_set():
            return "Waiting for the previous allocation's data, which comes from another node"
        return ""

    def _migrate(self, allocation: Allocation, group: TaskGroup, lineage: Lineage) -> None:
        from serai_workers.runner.storage.disk_stream import disk_folders, has_files
        from serai_workers.runner.storage.incoming import IncomingDisk

        tasks = [task.name for task in group.tasks]
        if sources := lineage.to_fetch_from(lambda folders: has_files(folders.root, disk_folders(tasks))):
            lineage.incoming = IncomingDisk(self._api, allocation.id, lineage.folders, tasks, self._max_disk_mb << 20)
            lineage.incoming.begin(sources)

    def _until_stopped(self, allocation: Allocation, group: TaskGroup, waited_s: float, lineage: Lineage) -> str:
        try:
            lineage.trace(partial(self._find, allocation))
            return self._here(allocation, lineage) or self._elsewhere(allocation, lineage, group, waited_s)
        except SeraiError as error:
            # A task that started now would never get the disk that it is to take over.
            awaits_disk = group.ephemeral_disk.migrate and isinstance(error, UnavailableError)
            if awaits_disk or waited_s < stop_time_s(group) + EXTRA_WAIT_S:
                return "Waiting for the cluster, to learn whether the previous allocation has stopped"
        lineage.trace(lambda _: None)
        return self._here(allocation, lineage)

    def _find(self, allocation: Allocation, earlier_id: str) -> Allocation | None:
        found = self._api.get_predecessor(allocation.id, earlier_id)
        return found.allocation if found else None

    def _here(self, allocation: Allocation, lineage: Lineage) -> str:
        wanted = set(allocation.claim.tokens())
        for runner in self._unfinished():
            other = runner.assignment.allocation
            if other.id == allocation.id or not runner.stopping:
                continue
            if other.id in lineage.ids or other.preempted_by == allocation.id:
                return f"Waiting for allocation {other.id[:8]}, which this one replaces, to stop"
            if any(writers_conflict(own, held) for own in wanted for held in other.claim.tokens()):
                return f"Waiting for allocation {other.id[:8]} to stop writing to a volume that takes one writer"
            if wanted.intersection(other.claim.tokens()):
                return f"Waiting for allocation {other.id[:8]} to free its ports, cores or devices"
        return ""

    def _elsewhere(self, allocation: Allocation, lineage: Lineage, group: TaskGroup, waited_s: float) -> str:
        for previous in filter(None, (self._api.get_predecessor(allocation.id, each.id) for each in lineage.elsewhere)):
            if previous.stopping_on and waited_s < max(stop_time_s(group), previous.stop_time_s) + EXTRA_WAIT_S:
                return f'Waiting for allocation {previous.allocation.id[:8]} on node "{previous.stopping_on}" to stop'
        return ""
