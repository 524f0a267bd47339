"""One batch of placement's messages: which jobs are planned, in what order, and what is left to queue."""

import time
from collections import defaultdict
from random import Random

import structlog

from serai.events.catalogue import EvaluateJob, EventType, RecheckBlockedJobs, RecheckJob
from serai.events.node_changes import AVAILABILITY
from serai.model.event import Event
from serai.scheduling.fairness import owner_of
from serai.scheduling.plan import Plan
from serai.store.admin import config
from serai.store.jobs import allocations, contact, jobs, views
from serai.store.jobs.views import JobSnapshot
from serai.store.nodes.fleet import PendingChanges, clear_pending_changes
from serai.store.nodes.fleet_cache import FleetCache
from serai.store.queues import inbox
from serai.store.queues.inbox import Lease
from serai.store.redis.connection import Store
from serai_workers.placement.commit_queue import CommitQueue
from serai_workers.placement.large_jobs import LargeJobs
from serai_workers.placement.planner import Planner
from serai_workers.placement.turns import Line, Place, Service, Turns
from serai_workers.placement.waiting_jobs import WakeTest

AUDIT_SAMPLE = 100
MAX_READ_AHEAD = 64
# The watch keys whose change can affect the allocations that a node already has.
_AFFECT_ALLOCATIONS = {AVAILABILITY, "node.datacenter", "node.pool"}

log = structlog.get_logger()


class Batch:
    def __init__(self, store: Store, fleet: FleetCache, large_jobs: LargeJobs, random: Random, lease: Lease) -> None:
        self._store, self._fleet, self._jobs, self._lease = store, fleet, large_jobs, lease
        self._commits = CommitQueue(store)
        self._planner = Planner(store, fleet, random, self._commits)
        self._loaded: dict[str, JobSnapshot] = {}
        self._unreadable: set[EvaluateJob] = set()

    def load(self, keys: list[str]) -> dict[str, JobSnapshot]:
        """Reads the jobs. One that cannot be read is left out and fails its message, so that it ends up parked."""
        self._commits.wait()
        found = self._jobs.load(keys, self._fail)
        self._loaded |= found
        return found

    def _for_planning(self, key: str) -> JobSnapshot | None:
        """The loaded job, ready to plan on. None if it does not exist or cannot be read."""
        while key in self._loaded:
            if snapshot := self._jobs.for_planning(self._loaded[key], self._fleet.table):
                return snapshot
            del self._loaded[key]
            self.load([key])
        return None

    def _fail(self, job: str, error: Exception) -> None:
        self._unreadable.add(message := EvaluateJob(job=job))
        self._lease.fail(message, error)

    def evaluate_in_turn(
        self, requested: dict[str, JobSnapshot], waiting: list[Line[WakeTest]], service: Service
    ) -> None:
        """Plans the requested jobs, and the waiting ones for as long as they may fit."""
        turns, taken = Turns([*_lines_of(requested), *waiting], service), set(requested)
        for key, line in turns:
            self._lease.steps += 1
            plan = None
            if line.test is None:
                if snapshot := self._for_planning(key):
                    plan, transaction = self._planner.evaluate(snapshot)
                    self._lease.acknowledge(transaction, EvaluateJob(job=key))
            elif key not in taken:
                if key not in self._loaded:
                    # One freed slot wakes one job, and a new rack hundreds: read further ahead as more have fitted.
                    ahead = turns.likely_next(min(len(taken) - len(requested), MAX_READ_AHEAD))
                    self.load(list({key, *ahead} - taken - self._loaded.keys()))
                taken.add(key)
                plan = self._wake(key, line.test)
            if plan and plan.placements:
                service.record(line.owner)

    def _wake(self, key: str, test: WakeTest) -> Plan | None:
        snapshot = self._for_planning(key)
        if snapshot is None or not snapshot.evaluations.state.watches:
            return None
        return self._planner.evaluate(snapshot, woken_by=test.cause() or Event(type=EventType.FLEET_CHANGED))[0]

    def audit(self) -> None:
        """Plans a sample of the blocked jobs, and counts each that fits as a missed wake-up.

        It does nothing while other placement work is under way, since that may be about to wake them.
        """
        queue = inbox.status(self._store, inbox.PLACEMENT)
        if queue.due or queue.leased > 1 or queue.parked:
            return
        # Each is read whole, so that the audit relies on nothing that this worker remembers.
        for key, job in views.load(self._store, jobs.some_blocked(self._store, AUDIT_SAMPLE), self._fail).items():
            plan, transaction = self._planner.evaluate(job, woken_by=Event(type=EventType.AUDIT))
            if plan.placements:
                self._commits.wait()
                if self._store.index() == self._fleet.position and not inbox.status(self._store, inbox.PLACEMENT).due:
                    config.count(transaction, "audit-placed")
                    log.warning("the audit placed a job that no change had woken", job=key)
                return

    def finish(self, changes: PendingChanges) -> None:
        """Commits the plans, acknowledges the messages that no plan answered, and queues what follows from those."""
        lease = self._lease
        self._commits.wait()
        answered = {EvaluateJob(job=job) for job in self._loaded} | self._unreadable
        for unreadable in self._unreadable:
            contact.update(self._store, unreadable.job)
        if remaining := [message for message in lease.messages if message not in answered]:
            transaction = self._commits.new_transaction()
            affected = [node_id for node_id, events in changes.items() if _AFFECT_ALLOCATIONS.intersection(events)]
            owners = {allocation.job_key for allocation in allocations.unfinished_on(self._store, affected)}
            for job in owners:
                transaction.send(EvaluateJob(job=job))
            for failing in inbox.failing(self._store, [EvaluateJob(job=job) for job in owners - self._loaded.keys()]):
                contact.update(self._store, failing.job)
            for unleased in self._unreadable.difference(lease.messages):
                transaction.send(unleased)
            if lease.of_type(RecheckBlockedJobs):
                for job in jobs.blocked(self._store):
                    transaction.send(RecheckJob(job=job))
            clear_pending_changes(transaction, changes)
            for message in remaining:
                lease.acknowledge(transaction, message)
        self._commits.flush()

    def close(self) -> None:
        self._commits.close()


def _lines_of(requested: dict[str, JobSnapshot]) -> list[Line[WakeTest]]:
    now, lines = time.time(), defaultdict(list)
    for key, job in requested.items():
        stored = job.view.stored
        lines[stored.job.priority, owner_of(stored)].append(Place(job.evaluations.state.blocked_since or now, key))
    return [Line(*name, sorted(places, key=lambda place: place.since), None) for name, places in lines.items()]
