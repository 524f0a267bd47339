"""Stores what a submission leaves beside the job's new version: its source, and a scaling event."""

from serai.model.job_history import MAX_MESSAGE_LENGTH, ScalingEvent
from serai.model.stored_job import StoredJob
from serai.model.submission import Submission
from serai.store.jobs import history
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction
from serai.submissions.apply import JobUpdate


def record(
    store: Store, transaction: Transaction, submission: Submission, old: StoredJob | None, update: JobUpdate, now: float
) -> None:
    new = update.stored
    if new.purge:
        history.forget(transaction, new.key)
        return
    source = update.source
    if update.made_from and update.made_from.version != new.version:
        source = history.source(store, update.made_from)
    if source:
        history.write_source(transaction, new, source)
    if old and submission.action == "scale":
        before = old.job.group(submission.group) or old.job.groups[0]
        event = ScalingEvent(
            group=before.name,
            count=submission.count,
            previous_count=before.count,
            message=submission.message[:MAX_MESSAGE_LENGTH],
            eval_id=submission.id,
            actor=submission.actor,
            time=now,
        )
        history.add_scaling_event(store, transaction, new.key, event)
