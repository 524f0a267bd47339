"""Turns a plan into transactions. A large plan takes several, so that Redis is never blocked for long."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from serai.events.catalogue import CollectJob, EvaluateJob, EventType, RecheckBlockedJobs, RecheckJob
from serai.model.allocation import Allocation
from serai.model.counters import WAKE_BUCKETS_S
from serai.model.event import Event
from serai.model.node import Node
from serai.model.stored_job import JobState
from serai.model.submission import Submission
from serai.scheduling.plan import Plan
from serai.scheduling.result import EvaluationResult
from serai.store.jobs import deployments, evaluations, submissions
from serai.store.jobs.allocations import evaluate_again
from serai.store.jobs.views import JobSnapshot
from serai.store.queues import inbox
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import pairs
from serai.store.redis.transaction import Transaction
from serai.store.volumes import claims

ALLOCATIONS_PER_TRANSACTION = 500
COLLECT_AFTER_S = 30
# More than the nodes of the largest fleet, each of which may be in the inbox ahead of a job.
MAX_LOOK_AHEAD = 20_000

_EVENT_TYPES = {
    "complete": EventType.EVALUATION_COMPLETE,
    "canceled": EventType.EVALUATION_CANCELED,
    "failed": EventType.EVALUATION_FAILED,
}

NodeLookup = Callable[[str], Node | None]


def transactions(
    job: JobSnapshot,
    plan: Plan,
    result: EvaluationResult,
    node_of: NodeLookup,
    position: int,
    now: float,
    token: str,
) -> list[Transaction]:
    """Returns the plan's transactions, to be committed in order. The last finishes the evaluations of a whole plan.

    `position` is the index up to which the plan knew the fleet. `token` becomes the job's plan token.
    """
    state = job.evaluations.state
    work = [*plan.updates, *plan.evictions, *plan.placements]
    if not (work or plan.deployments or result.evaluations) and result.state is state:
        return [_with_timer(Transaction(), job, plan, now)]
    chunks, new = [], {allocation.id for allocation in plan.placements}
    for start in range(0, max(len(work), 1), ALLOCATIONS_PER_TRANSACTION):
        transaction = Transaction()
        transaction.expect_revision(keys.JOBS, job.key, job.view.stored.revision)
        transaction.expect_value(keys.PLAN_TOKENS, job.key, token if start else job.token)
        transaction.call("HSET", keys.PLAN_TOKENS, job.key, token)
        _write_allocations(transaction, job, work[start : start + ALLOCATIONS_PER_TRANSACTION], new, node_of, now)
        chunks.append(transaction)
    last = chunks[-1]
    _write_deployments(last, job, plan)
    if job.view.stored.purge:
        claims.forget(last, job.key, [claim.id for claim in job.view.volume_claims])
    if plan.partial:
        _keep_pending(last, job, result)
    else:
        _finish_evaluations(last, job, result, now)
    _update_watches(last, job.key, state, result.state, None if plan.partial else position)
    _with_timer(last, job, plan, now)
    if job.view.allocations and result.state.priority < state.priority:
        last.send(RecheckBlockedJobs())
    return chunks


def another_job_waits(store: Store, job: str) -> bool:
    """Whether placement has another job that is due, or that was leased together with this one."""
    due, holders = store.batch(
        [
            (
                "ZRANGEBYSCORE",
                keys.inbox(inbox.PLACEMENT, "due"),
                "-inf",
                store.now_ms() + 1,
                "LIMIT",
                0,
                MAX_LOOK_AHEAD,
            ),
            ("HGETALL", keys.inbox(inbox.PLACEMENT, "tokens")),
        ]
    )
    own = EvaluateJob(job=job).item
    tokens = pairs(holders)
    leased = [item for item, token in tokens.items() if token == tokens.get(own)]
    return any(EvaluateJob.matches(item) and item != own for item in (*due, *leased))


def _write_allocations(
    transaction: Transaction,
    job: JobSnapshot,
    allocations: Sequence[Allocation],
    new: set[str],
    node_of: NodeLookup,
    now: float,
) -> None:
    transaction.put(keys.ALLOCATIONS, {allocation.id: allocation for allocation in allocations})
    placed, changed, with_runner = [], [], set()
    for allocation in allocations:
        node = node_of(allocation.node_id)
        if node and node.expects_runner:
            with_runner.add(node.id)
        if allocation.id not in new:
            changed.append(allocation)
            if allocation.desired_status != "run":
                transaction.release(allocation)
        else:
            assert node is not None
            placed.append(allocation.id)
            transaction.claim(allocation, node)
            if allocation.claim.volumes:
                claims.record(transaction, allocation)
    transaction.call_in_chunks("SADD", keys.job_allocations(job.key), placed)
    for owner, owned in _by_job(changed):
        _log_allocations(transaction, EventType.ALLOCATIONS_UPDATED, owned[0], [allocation.id for allocation in owned])
        if owner != job.key:
            _evict(transaction, owned, now)
    if placed:
        _log_allocations(transaction, EventType.ALLOCATIONS_PLACED, allocations[-1], placed)
    for node_id in with_runner:
        transaction.notify_node(node_id)


def _by_job(allocations: list[Allocation]) -> Iterator[tuple[str, list[Allocation]]]:
    for job, owned in groupby(sorted(allocations, key=lambda each: each.job_key), key=lambda each: each.job_key):
        yield job, list(owned)


def _log_allocations(transaction: Transaction, kind: EventType, one: Allocation, names: list[str]) -> None:
    data = {"count": len(names), "allocations": names}
    transaction.log(Event(type=kind, namespace=one.namespace, job_id=one.job_id, data=data))


def _evict(transaction: Transaction, victims: list[Allocation], now: float) -> None:
    for victim in victims:
        transaction.expect_revision(keys.ALLOCATIONS, victim.id, victim.revision)
        # Batch work that has finished meanwhile would be run again if it were evicted.
        transaction.expect_revision(keys.ALLOCATION_STATES, victim.id, victim.state.revision)
    evaluate_again(transaction, victims[0], "preemption", now)


def _write_deployments(transaction: Transaction, job: JobSnapshot, plan: Plan) -> None:
    for deployment in plan.deployments:
        deployments.write(transaction, deployment)
    if plan.revert_to is not None:
        stored = job.view.stored
        revert = Submission(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{job.key} {stored.revision}")),
            action="revert",
            namespace=stored.job.namespace,
            job_id=stored.job.id,
            version=plan.revert_to,
            check_index=stored.revision,
        )
        submissions.queue(transaction, revert)


def _keep_pending(transaction: Transaction, job: JobSnapshot, result: EvaluationResult) -> None:
    (evaluation,) = result.evaluations
    transaction.put(keys.EVALUATIONS, {evaluation.id: evaluation})
    evaluations.add_to_job(transaction, evaluation)
    transaction.add_at_revision(keys.pending_evaluations(job.key), evaluation.id, only_new=True)
    transaction.put(keys.JOB_STATES, {job.key: result.state})


def _finish_evaluations(transaction: Transaction, job: JobSnapshot, result: EvaluationResult, now: float) -> None:
    transaction.put(keys.EVALUATIONS, {evaluation.id: evaluation for evaluation in result.evaluations})
    for evaluation in result.evaluations:
        if not evaluation.revision or evaluation.status == "blocked":
            evaluations.add_to_job(transaction, evaluation)
        data = {"evaluation": evaluation.id}
        kind = _EVENT_TYPES.get(evaluation.status, EventType.EVALUATION_BLOCKED)
        transaction.log(Event(type=kind, namespace=evaluation.namespace, job_id=evaluation.job_id, data=data))
        if evaluation.woken_by and evaluation.placed and evaluation.woken_by.time:
            _count_wake_latency(transaction, max(0, now - evaluation.woken_by.time))
    for evaluation in job.evaluations.pending:
        transaction.call("ZREM", keys.pending_evaluations(job.key), evaluation.id)
        submissions.notify_client(transaction, evaluation.id)
    transaction.put(keys.JOB_STATES, {job.key: result.state})
    # A new job's first plan leaves nothing that could pile up, and thousands may be submitted at once.
    is_first = not job.evaluations.state.revision and len(job.evaluations.pending) == 1
    if not is_first or result.state.status == "dead":
        transaction.send(CollectJob(job=job.key), COLLECT_AFTER_S)
    if outcome := result.state.outcome:
        stored, data = job.view.stored, {"outcome": outcome}
        transaction.announce_end(job.key, stored.parent_key)
        if job.evaluations.pending or outcome != job.evaluations.state.outcome:
            ended = Event(type=EventType.JOB_ENDED, namespace=stored.job.namespace, job_id=stored.job.id, data=data)
            transaction.log(ended)


def _count_wake_latency(transaction: Transaction, latency_s: float) -> None:
    bucket = next(bound for bound in WAKE_BUCKETS_S if latency_s <= bound)
    transaction.call("HINCRBY", keys.COUNTERS, f"wake-seconds-bucket:{bucket}", 1)
    transaction.call("HINCRBYFLOAT", keys.COUNTERS, "wake-seconds-sum", f"{latency_s:.6f}")


def _update_watches(transaction: Transaction, job: str, old: JobState, new: JobState, position: int | None) -> None:
    for watch_key in set(old.watches).symmetric_difference(new.watches):
        transaction.call("SADD" if watch_key in new.watches else "SREM", keys.watchers(watch_key), job)
    if bool(old.blocked_eval) != bool(new.blocked_eval):
        transaction.call("SADD" if new.blocked_eval else "SREM", keys.BLOCKED, job)
    if new.watches and position is not None:
        # A node may have changed while the plan was made, before the job was indexed under what it watches.
        transaction.send_if_fleet_changed(RecheckJob(job=job), position)


def _with_timer(transaction: Transaction, job: JobSnapshot, plan: Plan, now: float) -> Transaction:
    if plan.check_at is not None:
        transaction.send(EvaluateJob(job=job.key), max(plan.check_at - now, 0.01))
    return transaction
