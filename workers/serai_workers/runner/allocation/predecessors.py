"""The allocations that came before one: the one that it replaces and, if that never ran, the one before, and so on."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from serai.model.allocation import Allocation
from serai.model.job import TaskGroup
from serai.model.lineage import has_started
from serai.model.record import Value
from serai_workers.runner.state import local_state
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.local_state import ASSIGNMENT, PROGRESS, ProgressRecord

if TYPE_CHECKING:
    from serai_workers.runner.storage.incoming import IncomingDisk


class _AssignedAllocation(Value):
    """The part of an `AssignmentRecord` that is quick to read."""

    allocation: Allocation


class Lineage:
    """An allocation's predecessors, which it waits for and whose sticky disk it may take over."""

    def __init__(self, allocation: Allocation, group: TaskGroup, data_dir: Path) -> None:
        self._allocation, self._data_dir = allocation, data_dir
        self._sticky = group.ephemeral_disk.sticky or group.ephemeral_disk.migrate
        self._traced = not allocation.previous_id
        self.ids = [allocation.previous_id] if allocation.previous_id else []
        """Newest first, back to one that ran. Until `trace` has succeeded, only the first."""
        self.elsewhere: list[Allocation] = []
        """Those of them that were placed on other nodes."""
        self.folders = Folders.of(data_dir, allocation.id)
        self.incoming: IncomingDisk | None = None
        """Set once the fetching of a disk from one of those has begun."""

    def trace(self, find: Callable[[str], Allocation | None]) -> None:
        """Fills in `ids` and `elsewhere`. `find` asks the cluster for one that left no records here, and may raise."""
        if self._traced:
            return
        found: dict[str, Allocation] = {}
        last = self._allocation
        while last.previous_id and last.previous_id not in (*found, self._allocation.id):
            earlier = self._local(last.previous_id) or find(last.previous_id) or self._latest_local(last.created_at)
            if earlier is None:
                break
            last = found[earlier.id] = earlier
            if has_started(earlier.state):
                break
        self.ids = list(dict.fromkeys((*self.ids, *found)))
        self.elsewhere = [each for each in found.values() if each.node_id != self._allocation.node_id]
        self._traced = True

    def needs(self) -> frozenset[str]:
        """The allocations whose folders may hold its data. Until `trace` has succeeded, any may."""
        if not self._sticky:
            return frozenset()
        return frozenset(self.ids if self._traced else self._local_ids()) - {self._allocation.id}

    def sources(self) -> Iterator[Folders]:
        """The folders to take data from, newest first. One whose tasks may still run keeps its own."""
        if self.folders.migrated.exists():
            yield Folders(self.folders.migrated, self.folders.state_dir)
        for name in self.ids if self._sticky else ():
            folders = Folders.of(self._data_dir, name)
            if (progress := local_state.load(folders.state_dir / PROGRESS, ProgressRecord)) and progress.state.finished:
                yield folders

    def to_fetch_from(self, has_data: Callable[[Folders], bool]) -> list[Allocation]:
        """Those on other nodes that are newer than any data here. None if an earlier runner has seen to that."""
        remote, found = {each.id: each for each in self.elsewhere}, []
        for name in () if self.folders.migrated.exists() else self.ids:
            if name in remote:
                found.append(remote[name])
            elif has_data(Folders.of(self._data_dir, name)):
                break
        return found

    def _local_ids(self) -> list[str]:
        return [path.name for path in (self._data_dir / "runner").glob("*-*-*-*-*")]

    def _local(self, allocation_id: str) -> Allocation | None:
        folder = Folders.of(self._data_dir, allocation_id).state_dir
        if not (assigned := local_state.load(folder / ASSIGNMENT, _AssignedAllocation)):
            return None
        progress = local_state.load(folder / PROGRESS, ProgressRecord) or ProgressRecord()
        return assigned.allocation.changed(state=progress.state)

    def _latest_local(self, before: float) -> Allocation | None:
        """The last earlier allocation of the same name on this machine, for a predecessor that has been collected."""
        own, known = self._allocation, filter(None, map(self._local, self._local_ids() if self._sticky else ()))
        namesakes = (each for each in known if (each.namespace, each.name) == (own.namespace, own.name))
        earlier = (each for each in namesakes if each.created_at < before)
        return max(earlier, key=lambda each: each.created_at, default=None)
