"""Runs again the part of a job that failed."""

from collections.abc import Sequence

from serai.events.catalogue import EventType
from serai.model.allocation import Allocation
from serai.model.event import Event
from serai.model.problem import JobError, Problem
from serai.model.record import new_id
from serai.model.stored_job import StoredJob
from serai.store.jobs import allocations
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction


def unreplaced(store: Store, stored: StoredJob) -> list[Allocation]:
    """The allocations of the current version that failed, and have not been replaced."""
    return [
        each
        for each in allocations.of_job(store, stored.key)
        if each.client_status == "failed" and each.desired_status == "run" and each.job_version == stored.version
    ]


def failed_allocations(store: Store, stored: StoredJob) -> list[Allocation]:
    """As `unreplaced`. Raises JobError if there is none, unless the job was cancelled."""
    failed = unreplaced(store, stored)
    if not (failed or (stored.hold and stored.hold.kind == "canceled")):
        raise JobError([Problem(f'nothing of job "{stored.job.id}" has failed, so there is nothing to retry')])
    return failed


def replace(transaction: Transaction, stored: StoredJob, failed: Sequence[Allocation], now: float) -> None:
    """Marks them, so that the job's next plan places each again."""
    for allocation in failed:
        transaction.expect_revision(keys.ALLOCATIONS, allocation.id, allocation.revision)
    transaction.put(keys.ALLOCATIONS, {each.id: each.changed(replace=True, modified_at=now) for each in failed})
    transaction.call("HSET", keys.PLAN_TOKENS, stored.key, new_id())
    event = Event(type=EventType.JOB_RETRIED, namespace=stored.job.namespace, job_id=stored.job.id)
    transaction.log(event)
    if failed:
        data = {"count": len(failed), "allocations": [each.id for each in failed]}
        transaction.log(event.changed(type=EventType.ALLOCATIONS_UPDATED, data=data))
