"""Garbage collection: deletes the records of finished work, old receipts and the tombstones of purged nodes."""

from serai.events.catalogue import EventType
from serai.model.event import Event
from serai.model.record import job_key, new_id
from serai.scheduling.reconcile.garbage_collection import Garbage, JobHistory, Retention, garbage_of
from serai.store.jobs import children, deployments, evaluations, history, outcomes
from serai.store.jobs.views import JobSnapshot
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction
from serai.store.volumes import claims

RECEIPTS_BATCH_SIZE = 5000


def collect_job(
    store: Store, transaction: Transaction, snapshot: JobSnapshot, retention: Retention, now: float
) -> Garbage:
    """Adds the deletion of what the job no longer needs, and returns that. A batch job's outcome is archived."""
    tags = history.tags(store, snapshot.key)
    past = _history_of(store, snapshot.key, [tag.version for tag in tags.tags])
    garbage = garbage_of(snapshot.view, snapshot.evaluations.state, past, retention, now)
    transaction.expect_revision(keys.VERSION_TAGS, snapshot.key, tags.revision)
    outcomes.archive(store, transaction, snapshot, garbage)
    _delete(transaction, snapshot, garbage)
    if garbage.job:
        children.forget_token(store, transaction, snapshot.view.stored)
    return garbage


def _history_of(store: Store, job: str, tagged: list[int]) -> JobHistory:
    numbers, launched, claim_ids = store.batch(
        [("HKEYS", keys.versions(job)), ("SCARD", keys.children(job)), ("SMEMBERS", keys.job_volume_claims(job))]
    )
    modified = {deployment.id: deployment.modified_at for deployment in deployments.load(store, job)}
    versions = [int(number) for number in numbers]
    return JobHistory(evaluations.of_job(store, job), modified, versions, bool(launched), list(claim_ids), tagged)


def _delete(transaction: Transaction, snapshot: JobSnapshot, garbage: Garbage) -> None:
    job, stored = snapshot.key, snapshot.view.stored
    transaction.expect_revision(keys.JOBS, job, stored.revision)
    transaction.expect_value(keys.PLAN_TOKENS, job, snapshot.token)
    for table in (keys.ALLOCATIONS, keys.ALLOCATION_STATES, keys.TROUBLED):
        transaction.call_in_chunks("HDEL", table, garbage.allocations)
    transaction.call_in_chunks("SREM", keys.job_allocations(job), garbage.allocations)
    gone = set(garbage.allocations)
    for allocation in snapshot.view.allocations:
        if allocation.id in gone:
            transaction.call("SREM", keys.node_allocations(allocation.node_id), allocation.id)
    transaction.call_in_chunks("HDEL", keys.EVALUATIONS, garbage.evaluations)
    transaction.call_in_chunks("ZREM", keys.job_evaluations(job), garbage.evaluations)
    transaction.call_in_chunks("HDEL", keys.DEPLOYMENTS, garbage.deployments)
    transaction.call_in_chunks("ZREM", keys.job_deployments(job), garbage.deployments)
    transaction.call_in_chunks("HDEL", keys.versions(job), map(str, garbage.versions))
    history.forget_sources(transaction, job, garbage.versions)
    if garbage.job:
        history.forget(transaction, job)
        transaction.expect_absent(keys.pending_evaluations(job))
        for table in (keys.JOBS, keys.JOB_STATES, keys.PLAN_TOKENS, keys.LAUNCHES):
            transaction.call("HDEL", table, job)
        claims.forget(transaction, job, garbage.volume_claims)
        for watch_key in snapshot.evaluations.state.watches:
            transaction.call("SREM", keys.watchers(watch_key), job)
        if stored.parent_id:
            transaction.call("SREM", keys.children(job_key(stored.job.namespace, stored.parent_id)), job)
        transaction.log(Event(type=EventType.JOB_COLLECTED, namespace=stored.job.namespace, job_id=stored.job.id))
    elif garbage.allocations:
        # A plan in flight could otherwise write one of them back.
        transaction.call("HSET", keys.PLAN_TOKENS, job, new_id())


def collect_receipts(store: Store, transaction: Transaction, older_than_s: float) -> bool:
    """Deletes the receipts and verdicts of old submissions that have been answered. True if there may be more."""
    horizon = store.now_ms() - round(older_than_s * 1000)
    old = store.call("ZRANGEBYSCORE", keys.RECEIPTS, "-inf", horizon, "LIMIT", 0, RECEIPTS_BATCH_SIZE)
    answered = store.fields((keys.VERDICTS, old))[0]
    transaction.call_in_chunks("HDEL", keys.VERDICTS, answered)
    transaction.call_in_chunks("ZREM", keys.RECEIPTS, answered)
    for name in set(old).difference(answered):
        transaction.schedule(keys.RECEIPTS, name)
    return len(old) == RECEIPTS_BATCH_SIZE


def delete_tombstone(store: Store, transaction: Transaction, node_id: str) -> bool:
    """Deletes a purged node's usage and its entries in the lists of changes. False if allocations still claim it."""
    known, occupied = store.batch([("HEXISTS", keys.NODES, node_id), ("EXISTS", keys.occupants(node_id))])
    if not known and not occupied:
        transaction.expect_revision(keys.NODES, node_id, 0)
        transaction.call("HDEL", keys.USAGE, node_id)
        transaction.call("ZREM", keys.NODES_CHANGED, node_id)
        transaction.call("ZREM", keys.USAGE_CHANGED, node_id)
    return bool(known or not occupied)
