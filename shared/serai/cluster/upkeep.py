"""Queues, the scheduler's configuration, checks of the store, and snapshots."""

from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from serai.cluster.base import OperationsBase, operation, query
from serai.cluster.results import Binary, Diagnostics
from serai.events.catalogue import ValidateSubmission, parse_message
from serai.model.counters import WAKE_BUCKETS_S, Counters
from serai.model.problem import NotFoundError, SeraiError
from serai.model.queue_status import QueueStatus
from serai.model.scheduler_config import Algorithm, SchedulerConfig
from serai.security.rules import (
    MANAGER,
    READ_OPERATOR,
    READ_SOMETHING,
    WRITE_OPERATOR,
    either,
    in_some_namespace,
    on_scope,
)
from serai.security.submissions import CHANGE_A_JOB
from serai.store.admin import config, dump
from serai.store.jobs import submissions
from serai.store.nodes import credentials
from serai.store.queues import inbox

if TYPE_CHECKING:
    from serai.store.admin.fsck import Fault

JOB_TYPES = ("service", "batch", "system", "sysbatch")
MAX_SNAPSHOT_BYTES = 2**30

SAVE_SNAPSHOT = on_scope("operator", "snapshot-save")
_FOLLOW_JOBS = either(READ_SOMETHING, in_some_namespace(*CHANGE_A_JOB))


class _StaleRevisionError(Exception):
    """The record has changed since the caller read it."""


# Every command imports this module, so what only a few need is imported on first use.
class UpkeepOperations(OperationsBase):
    @query(READ_OPERATOR)
    def queues(self) -> list[QueueStatus]:
        paused = {inbox.PLACEMENT: config.scheduler(self._store).paused}
        return [inbox.status(self._store, name).changed(paused=paused.get(name, False)) for name in inbox.NAMES]

    @query(_FOLLOW_JOBS)
    def placement_is_paused(self) -> bool:
        return config.scheduler(self._store).paused

    @query(_FOLLOW_JOBS)
    def queues_without_workers(self) -> list[str]:
        """Their names, which tell whoever waits for a job that the wait is in vain."""
        return [name for name in inbox.NAMES if not inbox.status(self._store, name).workers]

    @operation(WRITE_OPERATOR)
    def retry_parked(self, item: str | None = None, drop_submission: bool = False) -> list[str]:
        parked = [(queue.name, found) for queue in self.queues() for found in queue.parked]
        chosen = [(name, found) for name, found in parked if item in (None, found)]
        if item is not None and not chosen:
            raise NotFoundError(f'Nothing named "{item}" is parked.')
        for name, found in chosen:
            if drop_submission and isinstance(message := parse_message(name, found), ValidateSubmission):
                submissions.drop_oldest(self._store, message.job)
            inbox.unpark(self._store, name, found)
        return [found for _, found in chosen]

    @query(READ_OPERATOR)
    def scheduler_config(self) -> SchedulerConfig:
        return config.scheduler(self._store)

    @operation(WRITE_OPERATOR)
    def configure_scheduler(
        self,
        algorithm: Algorithm | None,
        preempting: Collection[str] | None,
        revision: int | None = None,
        paused: bool | None = None,
    ) -> SchedulerConfig | None:
        """Sets what is not None. Returns None, and changes nothing, if `revision` is given and out of date."""
        changes: dict[str, Any] = {} if algorithm is None else {"algorithm": algorithm}
        if paused is not None:
            changes["paused"] = paused
        if preempting is not None:
            changes["preempting"] = tuple(sorted(set(preempting)))
            if unknown := set(preempting) - set(JOB_TYPES):
                raise SeraiError(f'"{min(unknown)}" is not a job type: choose from {", ".join(JOB_TYPES)}.')

        def change(old: SchedulerConfig) -> SchedulerConfig:
            if revision not in (None, old.revision):
                raise _StaleRevisionError
            return old.changed(**changes)

        try:
            return config.update_scheduler(self._store, change)
        except _StaleRevisionError:
            return None

    @query(READ_OPERATOR)
    def counters(self) -> Counters:
        stored = defaultdict(float, config.counters(self._store))
        return Counters(
            wakes_by_bucket=tuple(int(stored[f"wake-seconds-bucket:{bound}"]) for bound in WAKE_BUCKETS_S),
            wake_latency_sum_s=stored["wake-seconds-sum"],
            audit_placed=int(stored["audit-placed"]),
            submissions_waiting=int(stored[submissions.WAITING] + stored[submissions.RUNS_WAITING]),
        )

    @query(READ_OPERATOR, cost="computes")
    def diagnostics(self) -> Diagnostics:
        """What `serai doctor` needs to know of the store itself."""
        from serai.store.admin.fsck import tables
        from serai.store.redis import server

        store = self._store
        return Diagnostics(server.describe(store), credentials.probed_without(store), tables.unreadable(store))

    @operation(MANAGER, cost="computes")
    def fsck(self, repair: bool = False) -> "list[Fault]":
        from serai.store.admin import fsck

        return fsck.check(self._store, repair=repair)

    @query(SAVE_SNAPSHOT, cost="computes")
    def take_snapshot(self) -> Binary:
        """The contents of a snapshot file."""
        from serai.store.admin import snapshot

        return Binary(contents=snapshot.encode(dump.take(self._store)))

    @operation(MANAGER, cost="computes", max_bytes=MAX_SNAPSHOT_BYTES)
    def restore_snapshot(self, file: Binary, shown_as: str, force: bool = False) -> None:
        """`shown_as` names the file in an error."""
        from serai.store.admin import snapshot

        dump.put(self._store, snapshot.decode(file.contents, shown_as), replace=force)
