"""An operator's requests about evaluations: to plan jobs again, and to delete evaluations."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from serai.events.catalogue import EvaluateJob, EventType, RecheckBlockedJobs
from serai.events.node_changes import AVAILABILITY
from serai.model.evaluation import Evaluation
from serai.model.event import Event
from serai.model.problem import SeraiError
from serai.model.record import new_id
from serai.store.admin import config
from serai.store.jobs import allocations, evaluations, submissions
from serai.store.nodes.fleet import watchers
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict

JOBS_PER_TRANSACTION = 500


def plan_every_job(store: Store) -> int:
    """Each plan counts its job's summary anew. They take turns with other work. Returns how many jobs there are."""
    names, lane, transactions = store.names(keys.JOBS, ""), new_id()[-12:], []
    for start in range(0, len(names), JOBS_PER_TRANSACTION):
        transactions.append(transaction := Transaction())
        for job in names[start : start + JOBS_PER_TRANSACTION]:
            transaction.send_in_lane(EvaluateJob(job=job), lane)
    commit(store, *transactions)
    return len(names)


def evaluate_node(store: Store, node_id: str) -> list[str]:
    """Queues an evaluation for each job on the node, and returns their IDs. Jobs that wait for a node look again."""
    transaction, now = Transaction(), time.time()
    one_of_each_job = {each.job_key: each for each in allocations.occupants(store, [node_id])}
    queued = [allocations.evaluate_again(transaction, each, "node-update", now) for each in one_of_each_job.values()]
    transaction.send(RecheckBlockedJobs())
    for job in watchers(store, [AVAILABILITY]):
        transaction.send(EvaluateJob(job=job))
    commit(store, transaction)
    return [each.id for each in queued]


def delete_evaluations(store: Store, eval_ids: Sequence[str]) -> int:
    """Deletes those that exist, and returns how many. Raises SeraiError, and deletes none, if one may not go."""
    found = evaluations.load(store, eval_ids)
    _check_deletable(store, found)
    by_job = defaultdict(list)
    for evaluation in found:
        by_job[evaluation.job_key].append(evaluation.id)
    return sum(retry_on_conflict(partial(_delete, store, job, names)) for job, names in by_job.items())


def _check_deletable(store: Store, found: Sequence[Evaluation]) -> None:
    if blocked := next((each for each in found if each.status == "blocked"), None):
        raise SeraiError(
            f'Evaluation "{blocked.id[:8]}" is blocked, which is how job "{blocked.job_id}" waits, so it cannot be '
            'deleted. Stop the job, or add `Status != "blocked"` to the filter.'
        )
    if any(each.status == "pending" for each in found) and not config.scheduler(store).paused:
        raise SeraiError(
            "A pending evaluation can be deleted only while placement is paused: "
            "run `serai operator scheduler set-config -pause-eval-broker=true`."
        )


def _delete(store: Store, job: str, eval_ids: list[str]) -> int:
    if not (found := evaluations.load(store, eval_ids)):
        return 0
    _check_deletable(store, found)
    transaction, names = Transaction(), [each.id for each in found]
    for evaluation in found:
        transaction.expect_revision(keys.EVALUATIONS, evaluation.id, evaluation.revision)
    transaction.call_in_chunks("HDEL", keys.EVALUATIONS, names)
    for index in (keys.job_evaluations(job), keys.pending_evaluations(job)):
        transaction.call_in_chunks("ZREM", index, names)
    if pending := [each.id for each in found if each.status == "pending"]:
        # A plan in flight would write them back. The job is still planned, since it may have changed.
        allocations.invalidate_plans(transaction, job)
        for name in pending:
            submissions.notify_client(transaction, name)
    namespace, job_id = found[0].namespace, found[0].job_id
    data = {"count": len(names)}
    transaction.log(Event(type=EventType.EVALUATIONS_DELETED, namespace=namespace, job_id=job_id, data=data))
    commit(store, transaction)
    return len(names)
