"""Queues and reads evaluations. `plans` finishes them."""

from collections.abc import Iterable

from serai.events.catalogue import EvaluateJob
from serai.model.evaluation import Evaluation
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction


def add_to_job(transaction: Transaction, evaluation: Evaluation) -> None:
    """Adds the evaluation to its job's list. A blocked one sorts after the one that made it, at the same revision."""
    offset = 0.5 if evaluation.status == "blocked" else 0
    transaction.add_at_revision(keys.job_evaluations(evaluation.job_key), evaluation.id, only_new=True, offset=offset)


def queue(transaction: Transaction, evaluation: Evaluation, lane: str = "") -> None:
    """Stores a pending evaluation, and asks placement to evaluate its job."""
    job = evaluation.job_key
    transaction.put(keys.EVALUATIONS, {evaluation.id: evaluation})
    add_to_job(transaction, evaluation)
    transaction.add_at_revision(keys.pending_evaluations(job), evaluation.id)
    transaction.send_in_lane(EvaluateJob(job=job), lane)


def get(store: Store, evaluation_id: str) -> Evaluation | None:
    return store.record(Evaluation, keys.EVALUATIONS, evaluation_id)


def load(store: Store, evaluation_ids: Iterable[str] | None = None) -> list[Evaluation]:
    """The named evaluations, or all, oldest first."""
    found = store.records(Evaluation, keys.EVALUATIONS, evaluation_ids).values()
    return sorted(found, key=lambda evaluation: (evaluation.created_at, evaluation.triggered_by == "queued-allocs"))


def of_job(store: Store, job: str) -> list[Evaluation]:
    """The job's evaluations, oldest first by the store's order and not by workers' clocks."""
    names = store.call("ZRANGE", keys.job_evaluations(job), 0, -1)
    return list(store.records(Evaluation, keys.EVALUATIONS, names).values())
