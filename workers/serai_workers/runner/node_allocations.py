"""The allocations on this machine, kept in step with what the store says should run here."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

import structlog

from serai.host.identity import holder_token
from serai.model.allocation import Allocation, AllocationState, TaskState
from serai.model.assignment import Assignments
from serai.model.job import SECOND
from serai.model.node import Node
from serai.model.problem import NotFoundError, SeraiError, UnavailableError
from serai.model.stored_form import unknown_fields
from serai.model.stored_job import StoredJob
from serai.node_api.protocol import NodeApi
from serai_workers.runner.allocation.runner import AllocationRunner
from serai_workers.runner.allocation.start_blockers import StartBlockers
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.machine import Machine
from serai_workers.runner.state import local_state
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.local_state import ASSIGNMENT, PROGRESS, AssignmentRecord, ProgressRecord
from serai_workers.runner.state.membership import Membership, MembershipFile, objection
from serai_workers.runner.state.outcomes import Outcome, Outcomes, outcome_of, state_after
from serai_workers.runner.task.messages import sentence

VersionOf = Callable[[Allocation], StoredJob | None]

MANY_FINISHED = 64
FULL_READ_EVERY_S = 1.0
"""With many finished allocations, the reads between full ones leave out all but those that hold a claim or ran here."""

log = structlog.get_logger()


class FinishedAllocation(NamedTuple):
    at: float
    outcome: Outcome


@contextmanager
def _isolating(allocation_id: str) -> Iterator[None]:
    """Logs an error in the work on one allocation, so that the others go on. An outage is still raised."""
    try:
        yield
    except UnavailableError:
        raise
    except Exception:
        log.exception("could not follow an allocation", allocation=allocation_id)


class NodeAllocations:
    """Has an `AllocationRunner` for each allocation that runs here, and remembers the finished ones."""

    def __init__(self, api: NodeApi, node_id: str, machine: Machine) -> None:
        self._api, self._node_id, self._machine = api, node_id, machine
        self.settings, self.sampler = machine.settings, machine.sampler
        self._holder = holder_token(machine.data_dir)
        self._membership, self._outcomes = MembershipFile(machine.data_dir), Outcomes(machine.data_dir)
        self._lock = threading.Lock()
        self._running: dict[str, AllocationRunner] = {}
        self._not_begun: list[AllocationRunner] = []
        self._ended: dict[str, FinishedAllocation] = {}
        """The finished allocations that still have their folders."""
        self._known_finished: set[str] = set()
        """The allocations that the store has as finished, which need not be read again."""
        self._session = api.session
        self._read_fully_at = 0.0
        self.full_read_due_at: float | None = None
        """When to `sync` again at the latest: a short read misses an allocation that was stopped before it was seen."""
        self._unreported: set[str] | None = None
        """The allocations that the store has as unfinished. None while the store is not trusted."""
        self._blockers = StartBlockers(api, self.unfinished, machine.settings.max_migrate_mb)

    @property
    def objection(self) -> str:
        """Why this runner is detached, and so ignores what the store says should run. Empty if it is not."""
        return self._membership.current.objection

    @property
    def records_may_be_copied(self) -> bool:
        """Whether the records were written before this boot or in another folder, so perhaps by another machine."""
        return self._membership.current.holder not in ("", self._holder)

    def restore(self) -> None:
        """Loads the allocations that an earlier runner left on disk. Their threads start only with `begin`."""
        for path in (self._machine.data_dir / "runner").glob("*-*-*-*-*"):
            with _isolating(path.name):
                progress = local_state.load(path / PROGRESS, ProgressRecord)
                if progress and progress.state.finished:
                    self._ended[path.name] = FinishedAllocation(
                        (path / PROGRESS).stat().st_mtime, outcome_of(progress.state)
                    )
                elif not (assignment := local_state.load(path / ASSIGNMENT, AssignmentRecord)):
                    continue
                elif self.records_may_be_copied and assignment.allocation.node_id != self._node_id:
                    # The machine that this folder was copied from runs it.
                    self._folders(path.name).remove()
                else:
                    self._add(assignment)
                    if progress:
                        self._machine.report(path.name, progress.state)

    def begin(self) -> None:
        starting, self._not_begun = self._not_begun, []
        for runner in starting:
            runner.begin()

    def suspend(self) -> None:
        """Stops every task, so that the next runner starts it again."""
        self._end_all(AllocationRunner.suspend)

    def give_up(self, reason: str) -> None:
        """Stops every allocation for good."""
        self._end_all(partial(_stop, reason=reason))

    def stop_cut_off(self, overdue_s: float) -> None:
        """Stops the allocations whose `stop_on_client_after` has passed, with a heartbeat overdue for so long."""
        for runner in self.unfinished():
            policy = runner.context.group.disconnect
            limit_ns = policy.stop_on_client_after_ns if policy else None
            if limit_ns and overdue_s >= limit_ns / SECOND and not runner.stopping:
                _stop(runner, "The node has been cut off for longer than stop_on_client_after")

    def _end_all(self, end: Callable[[AllocationRunner], None]) -> None:
        self._lock.acquire()  # Never released, so that no new allocation starts.
        left = self.unfinished()
        for runner in left:
            end(runner)
        self.begin()
        for runner in left:
            runner.done.wait()

    def unfinished(self) -> list[AllocationRunner]:
        return [runner for runner in list(self._running.values()) if not runner.done.is_set()]

    def running(self, allocation_id: str) -> AllocationRunner | None:
        runner = self._running.get(allocation_id)
        return runner if runner and not runner.done.is_set() else None

    def find(self, allocation_id: str) -> tuple[Folders, Mapping[str, TaskState]]:
        folders = self._folders(allocation_id)
        if allocation_id not in self._running and allocation_id not in self._ended:
            self.sync()  # A request can arrive before its allocation has been read.
        if runner := self._running.get(allocation_id):
            return folders, {name: task.record.state for name, task in runner.tasks.items()}
        if allocation_id in self._ended and (
            progress := local_state.load(folders.state_dir / PROGRESS, ProgressRecord)
        ):
            return folders, progress.state.tasks
        raise NotFoundError("The node has no files of this allocation: it never started, or they have been removed.")

    def finished(self, allocation_id: str) -> Folders | None:
        """The folders of an allocation, once its tasks have ended. Raises NotFoundError if they are gone."""
        if self.running(allocation_id):
            return None
        if not (folders := self._folders(allocation_id)).root.exists():
            raise NotFoundError("its folder is no longer there")
        return folders

    def sync(self, *, begin: bool = True) -> Mapping[str, Allocation]:
        """Starts, updates and stops what the store says, unless there is an `objection`. Returns what it read."""
        with self._lock:
            for runner in [runner for runner in self._running.values() if runner.state.finished]:
                self._ended[runner.id] = FinishedAllocation(time.time(), outcome_of(runner.state))
                del self._running[runner.id]
            stored = self._read()
            if self._trusts(stored):
                self._apply(stored)
            if begin:
                self.begin()
            return stored.allocations

    def _read(self) -> Assignments:
        due_at = self._read_fully_at + FULL_READ_EVERY_S
        if len(self._known_finished) > MANY_FINISHED and self._unreported is not None and time.monotonic() < due_at:
            also = {*self._running, *self._unreported}
            stored = self._api.list_allocations(also=also, skip=self._known_finished, live_only=True)
            if self._session == self._api.session:
                self.full_read_due_at = due_at
                return stored
        while True:
            self._read_fully_at, self.full_read_due_at = time.monotonic(), None
            stored = self._api.list_allocations(also=self._running, skip=self._known_finished)
            if self._session == self._api.session:
                return stored
            # The store may have lost writes, and with them the reports of the allocations that finished.
            self._known_finished, self._session = set(), self._api.session

    def _trusts(self, stored: Assignments) -> bool:
        """Whether to act on what the store says. The store is checked only if it would stop something here."""
        before = self._membership.current
        # Allocations that the last runner suspended have no process that a wrong stop could end.
        idle = [runner for runner in self._not_begun if not any(task.record.driver for task in runner.tasks.values())]
        running = [name for name, runner in self._running.items() if not runner.stopping and runner not in idle]
        missing = {name for name in running if name not in stored.allocations} - stored.unreadable
        after = Membership(holder=self._holder, cluster_id=stored.cluster_id)
        if missing or any(not stored.allocations[name].live for name in stored.allocations.keys() & running):
            evidence = self._api.get_store_evidence()
            if reason := objection(before, evidence, running, missing):
                after = after.changed(cluster_id=before.cluster_id, objection=reason, epoch=evidence.epoch)
                self._unreported = None
        self._membership.set(after)
        return not after.objection

    def _apply(self, stored: Assignments) -> None:
        if self.full_read_due_at is None:
            self._known_finished &= stored.listed
        unfinished = {name for name, found in stored.allocations.items() if not found.state.finished}
        self._unreported = unfinished | stored.unreadable
        version_of, node = partial(self._version_of, {}), cache(self._api.get_node)
        for name, runner in self._running.items():
            if name not in stored.unreadable:
                with _isolating(name):
                    _follow(runner, stored.allocations.get(name), version_of)
        for name, allocation in stored.allocations.items():
            if name in self._running:
                continue
            with _isolating(name):
                if allocation.state.finished:
                    self._known_finished.add(name)
                elif state := self._final_state(allocation):
                    self._machine.report(name, state)
                elif found := node():
                    self._start(allocation, found, version_of)

    def _version_of(self, known: dict[tuple[str, int], StoredJob | None], allocation: Allocation) -> StoredJob | None:
        key = allocation.job_key, allocation.job_version
        if not known.get(key):
            known[key] = self._api.get_job(allocation.id, allocation.job_version)
        return known[key]

    def _final_state(self, allocation: Allocation) -> AllocationState | None:
        """The state to report for an allocation that does not run here and must not start. None if it is to start."""
        stored = allocation.state
        if ended := self._ended.get(allocation.id):
            progress = local_state.load(self._folders(allocation.id).state_dir / PROGRESS, ProgressRecord)
            if progress and progress.state.finished:
                return progress.state
        if outcome := (ended.outcome if ended else self._outcomes.recall(allocation.id)):
            return state_after(stored, outcome, "It has ended, and the node no longer has the details")
        state_dir = self._folders(allocation.id).state_dir
        if os.access(state_dir, os.F_OK) and any(state_dir.glob("task.*.json")):
            return None  # Only its assignment record is lost. It is taken again, and finds its tasks.
        if any(task.started_at for task in stored.tasks.values()):
            return state_after(stored, "interrupted", "").changed(
                status="lost", interrupted=False, description="It was started, and the node has no trace of it"
            )
        if allocation.desired_status != "run" or allocation.lost:
            return state_after(stored, "interrupted", "Stopped before it started")
        return None

    def _start(self, allocation: Allocation, node: Node, version_of: VersionOf) -> None:
        folders = self._folders(allocation.id)
        try:
            if (version := version_of(allocation)) is None:
                raise RefusedError(f"version {allocation.job_version} of the job is no longer stored")
            assignment = AssignmentRecord(allocation=allocation, job=version.job, node=node)
            folders.state_dir.mkdir(0o700, parents=True, exist_ok=True)
            local_state.save(folders.state_dir / ASSIGNMENT, assignment)
            _warn_of_unknown_fields(self._add(assignment), version)
        except UnavailableError:
            raise
        except (SeraiError, OSError) as error:
            log.warning("cannot run an allocation", job=allocation.job_id, allocation=allocation.id, reason=str(error))
            self._machine.report(allocation.id, AllocationState(status="failed", description=sentence(error)))
            self._ended[allocation.id] = FinishedAllocation(time.time(), "failed")

    def _add(self, assignment: AssignmentRecord) -> AllocationRunner:
        runner = AllocationRunner(assignment, self._machine, self._blockers.reason)
        self._running[runner.id] = runner
        self._not_begun.append(runner)
        return runner

    def _folders(self, allocation_id: str) -> Folders:
        return Folders.of(self._machine.data_dir, allocation_id)

    def removable(self) -> dict[str, float]:
        """The allocations whose folders may go, each with its end time: the store has the end, and none needs them."""
        with self._lock:
            if self._unreported is None:
                return {}
            needed = {name for runner in self._running.values() for name in runner.needs}
            return {name: self._ended[name].at for name in self._ended.keys() - needed - self._unreported}

    def with_wanted_disks(self, allocation_ids: Iterable[str]) -> set[str]:
        """Those of the finished allocations whose disk is to migrate, and may not have yet. It can ask the cluster."""
        migrating = set()
        for name in allocation_ids:
            known = local_state.load(self._folders(name).state_dir / ASSIGNMENT, AssignmentRecord)
            if known and (group := known.job.group(known.allocation.group)) and group.ephemeral_disk.migrate:
                migrating.add(name)
        try:
            return self._api.wanted_disks(migrating) if migrating else set()
        except UnavailableError:
            return migrating
        except NotFoundError:  # The api worker is of a release that migrates no disks.
            return set()

    def remove(self, allocation_id: str) -> None:
        """Deletes a finished allocation's folders. If that raises OSError, it stays removable."""
        self._outcomes.record(allocation_id, self._ended[allocation_id].outcome)
        self._folders(allocation_id).remove()
        self._machine.outputs.forget(allocation_id)
        with self._lock:
            del self._ended[allocation_id]


def _follow(runner: AllocationRunner, allocation: Allocation | None, version_of: VersionOf) -> None:
    """Gives a runner the store's record of its allocation, if that differs from the one that it has."""
    known = runner.assignment
    if known.allocation.desired_status != "run":
        return
    if allocation is None or allocation.state.finished:
        _stop(runner, "The cluster has given it up")
    elif allocation.lost:
        _stop(runner, "The node was out of touch, so the allocation was moved")
    # Compared by contents, since a store that has lost writes gives the same revision to another record.
    elif (allocation := allocation.changed(state=known.allocation.state)) != known.allocation:
        job = known.job
        if allocation.desired_status == "run":
            # Such a store also gives the same version number to another job.
            version = version_of(allocation)
            if version is None and allocation.job_version != known.allocation.job_version:
                return
            if version and version.job != job:
                job = version.job
                _warn_of_unknown_fields(runner, version)
        runner.update(known.changed(allocation=allocation, job=job))


def _stop(runner: AllocationRunner, reason: str) -> None:
    known = runner.assignment
    runner.update(known.changed(allocation=known.allocation.changed(desired_status="stop", desired_description=reason)))


def _warn_of_unknown_fields(runner: AllocationRunner, version: StoredJob) -> None:
    if version.__pydantic_extra__ is not None and (names := unknown_fields(version.job)):
        runner.event("Setup Warning", f"A newer release stored this job. This runner ignores {', '.join(names)}")
