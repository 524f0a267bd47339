"""The allocations on this machine, kept in step with what the store says should run here."""

import threading
import time
from collections.abc import Mapping

import structlog

from serai.model.allocation import Allocation, AllocationState, TaskState
from serai.model.node import Node
from serai.model.problem import NotFoundError, SeraiError
from serai.store import allocations, jobs, nodes, runners
from serai.store.connection import Store
from serai_workers.runner import notes
from serai_workers.runner.allocation.runner import ASSIGNMENT, PROGRESS, AllocationRunner
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.folders import Folders
from serai_workers.runner.holds import Holds
from serai_workers.runner.machine import Machine
from serai_workers.runner.notes import AssignmentNote, ProgressNote
from serai_workers.runner.task.wording import sentence

log = structlog.get_logger()


class Roster:
    def __init__(self, store: Store, node_id: str, machine: Machine) -> None:
        self._store, self._node_id, self._machine = store, node_id, machine
        self._lock = threading.Lock()
        self._running: dict[str, AllocationRunner] = {}
        self._unbegun: list[AllocationRunner] = []
        self._ended: dict[str, float] = {}
        """When each allocation that still has its folders ended."""
        self._settled: set[str] = set()
        """Those that the store has, and that need no second look."""
        self._connections = store.connections_made
        self._unreported: set[str] | None = None
        """Those that the store holds to be unfinished. None until it has been reached."""
        self._holds = Holds(store, self.unfinished)

    def restore(self) -> None:
        """Take over what an earlier runner left. Nothing moves until `begin`."""
        for path in (self._machine.data_dir / "runner").glob("*-*-*-*-*"):
            progress = notes.load(path / PROGRESS, ProgressNote)
            if progress and progress.state.finished:
                self._ended[path.name] = (path / PROGRESS).stat().st_mtime
            elif assignment := notes.load(path / ASSIGNMENT, AssignmentNote):
                self._add(assignment)
                if progress:
                    self._machine.report(path.name, progress.state)

    def begin(self) -> None:
        starting, self._unbegun = self._unbegun, []
        for runner in starting:
            runner.begin()

    def suspend(self) -> None:
        """End every task, to be started again by the next runner. The lock is kept, so that nothing new is taken on."""
        self._lock.acquire()
        self.begin()
        left = self.unfinished()
        for runner in left:
            runner.suspend()
        for runner in left:
            runner.done.wait()

    def unfinished(self) -> list[AllocationRunner]:
        return [runner for runner in list(self._running.values()) if not runner.done.is_set()]

    def running(self, allocation_id: str) -> AllocationRunner | None:
        runner = self._running.get(allocation_id)
        return runner if runner and not runner.done.is_set() else None

    def find(self, allocation_id: str) -> tuple[Folders, Mapping[str, TaskState]]:
        folders = Folders.of(self._machine.data_dir, allocation_id)
        if allocation_id not in self._running and allocation_id not in self._ended:
            self.sync()  # A request can overtake the news of its allocation.
        if runner := self._running.get(allocation_id):
            return folders, {name: task.note.state for name, task in runner.tasks.items()}
        if allocation_id in self._ended and (progress := notes.load(folders.notes / PROGRESS, ProgressNote)):
            return folders, progress.state.tasks
        raise NotFoundError("The node has no files of this allocation: it never started, or they have been removed.")

    def sync(self, *, begin: bool = True) -> None:
        with self._lock:
            for runner in [runner for runner in self._running.values() if runner.state.finished]:
                self._ended[runner.id] = time.time()
                del self._running[runner.id]
            names = runners.allocation_ids(self._store, self._node_id)
            if self._connections != self._store.connections_made:
                # This Redis may never have heard how they ended.
                self._settled, self._connections = set(), self._store.connections_made
            self._settled &= names
            stored = {found.id: found for found in allocations.load(self._store, names - self._settled)}
            self._unreported = {name for name, found in stored.items() if not found.state.finished}
            for name, runner in self._running.items():
                self._follow(runner, stored.get(name))
            node = None
            for allocation in stored.values():
                if allocation.id in self._running:
                    continue
                if allocation.state.finished:
                    self._settled.add(allocation.id)
                elif allocation.id in self._ended or allocation.desired_status != "run" or allocation.lost:
                    self._report_end(allocation)
                elif node := node or nodes.get(self._store, self._node_id):
                    self._take(allocation, node)
            if begin:
                self.begin()

    def _follow(self, runner: AllocationRunner, allocation: Allocation | None) -> None:
        known = runner.assignment
        if known.allocation.desired_status != "run":
            return
        if allocation is None or allocation.state.finished or allocation.lost:
            lost = allocation is not None and allocation.lost
            reason = "The node was down, so the allocation was moved" if lost else "The cluster has given it up"
            allocation = known.allocation.changed(desired_status="stop", desired_description=reason)
        elif allocation.revision == known.allocation.revision:
            return
        job = known.job
        if allocation.desired_status == "run" and allocation.job_version != known.allocation.job_version:
            if not (version := jobs.version(self._store, allocation.job_key, allocation.job_version)):
                return
            job = version.job
        runner.update(known.changed(allocation=allocation.changed(state=AllocationState()), job=job))

    def _report_end(self, allocation: Allocation) -> None:
        """The store has not heard how it ended, or it was stopped before it began."""
        progress = notes.load(Folders.of(self._machine.data_dir, allocation.id).notes / PROGRESS, ProgressNote)
        unbegun = allocation.state.changed(status="complete", description="Stopped before it started")
        self._machine.report(allocation.id, progress.state if progress and progress.state.finished else unbegun)

    def _take(self, allocation: Allocation, node: Node) -> None:
        version = jobs.version(self._store, allocation.job_key, allocation.job_version)
        folders = Folders.of(self._machine.data_dir, allocation.id)
        try:
            if version is None:
                raise RefusedError(f"version {allocation.job_version} of the job is no longer stored")
            assignment = AssignmentNote(allocation=allocation, job=version.job, node=node)
            folders.notes.mkdir(0o700, parents=True, exist_ok=True)
            notes.save(folders.notes / ASSIGNMENT, assignment)
            self._add(assignment)
        except (SeraiError, OSError) as error:
            log.warning("cannot run an allocation", job=allocation.job_id, allocation=allocation.id, reason=str(error))
            folders.remove()
            self._machine.report(allocation.id, AllocationState(status="failed", description=sentence(error)))

    def _add(self, assignment: AssignmentNote) -> None:
        runner = AllocationRunner(assignment, self._machine, self._holds.reason)
        self._running[runner.id] = runner
        self._unbegun.append(runner)

    def removable(self) -> dict[str, float]:
        """Finished allocations by when they ended. Without its notes, one that the store thinks is live would rerun."""
        with self._lock:
            if self._unreported is None:
                return {}
            needed = {runner.assignment.allocation.previous_id for runner in self._running.values()}
            return {name: self._ended[name] for name in self._ended.keys() - needed - self._unreported}

    def remove(self, allocation_id: str) -> None:
        with self._lock:
            del self._ended[allocation_id]
        Folders.of(self._machine.data_dir, allocation_id).remove()
