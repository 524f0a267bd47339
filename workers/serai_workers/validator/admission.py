"""Answers a job's oldest submissions, all in one transaction."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import structlog

from serai.model.allocation import Allocation
from serai.model.evaluation import Evaluation
from serai.model.problem import JobError, NotFoundError, Problem, UnavailableError
from serai.model.record import split_job_key
from serai.model.stored_job import StoredJob
from serai.model.submission import Submission, Verdict
from serai.scheduling.fairness import lane_of
from serai.security.actor import acting_as
from serai.store.access.namespaces import NamespaceGate
from serai.store.jobs import children, evaluations, jobs, retries, submissions
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction
from serai.submissions import periodic
from serai.submissions.apply import JobUpdate, apply_submission
from serai_workers.validator import history
from serai_workers.validator.holds import Holds

log = structlog.get_logger()


class Admission:
    """`job` is the stored job that the submissions name. There are several only if all are dispatches."""

    def __init__(
        self,
        store: Store,
        transaction: Transaction,
        gate: NamespaceGate,
        job: StoredJob | None,
        batch: Sequence[Submission],
    ) -> None:
        self._store, self._transaction, self._gate, self._job, self._batch = store, transaction, gate, job, batch
        self._holds = Holds(store, transaction)
        # Only the validator that has leased a job makes its children, so none can appear before the commit.
        tokens = {each.idempotency_token for each in batch} - {""}
        self._by_token = children.dispatched_with(store, job.key, tokens) if job else {}
        self._runs = jobs.load(store, {each.subject_key for each in batch if each.run_id})

    def answer(self) -> None:
        """Adds each submission's verdict and effect to the transaction."""
        transaction, accepted_runs = self._transaction, 0
        for submission in self._batch:
            with acting_as(submission.actor):
                verdict = self._admit(submission)
                parent = submission.job_key if submission.run_id else self._job.parent_key if self._job else ""
                submissions.write_verdict(transaction, submission, verdict, parent)
            if not verdict.accepted and submission.subject_key not in self._runs:
                children.release_token(transaction, submission)
            if verdict.accepted and submission.run_id:
                accepted_runs += 1
                if (run := self._by_token.get(submission.idempotency_token)) and run.key != submission.subject_key:
                    # A single dispatch with its token came first, so the ID that it was promised will never exist.
                    transaction.announce_end(submission.subject_key)
                continue
            outcome = "accepted" if verdict.accepted else "rejected"
            details = {"job": submission.job_key, "evaluation": submission.id, "action": submission.action}
            transaction.on_commit.append(partial(log.info, f"submission {outcome}", **details))
        if accepted_runs:
            transaction.on_commit.append(
                partial(log.info, "runs accepted", job=self._batch[0].job_key, runs=accepted_runs)
            )

    def _admit(self, submission: Submission) -> Verdict:
        """Returns the verdict. If it accepts, the job and a pending evaluation are added to the transaction."""
        store, transaction, old, now = self._store, self._transaction, self._job, time.time()
        try:
            update = apply_submission(submission, old, partial(jobs.version, store, submission.job_key), now)
            if old is not None and submission.action in ("dispatch", "launch"):
                # These store a child and not the job itself, so from here on `old` is that child, if it exists.
                old = self._existing_child(submission, old, update.stored)
                update = replace(update, stored=old or update.stored)
            if submission.action != "stop":
                self._gate.admit(transaction, submission.namespace)
            failed = self._to_run_again(submission, update.stored)
            stored = self._holds.apply(submission.action if failed is None else "retry", old, update.stored)
        except JobError as error:
            return Verdict(accepted=False, problems=tuple(error.problems))
        except NotFoundError as error:
            return Verdict(accepted=False, missing=True, problems=(Problem(str(error)),))
        except UnavailableError:
            raise
        except Exception as error:
            log.exception("validation failed", job=submission.job_key, evaluation=submission.id)
            return Verdict(accepted=False, problems=(Problem(f"the validator failed on this job: {error!r}"),))
        jobs.write(transaction, old, stored)
        history.record(store, transaction, submission, old, update, now)
        if failed is not None:
            retries.replace(transaction, stored, failed, now)
        if old is None:
            children.remember_token(transaction, stored)
            if submission.idempotency_token:
                self._by_token[submission.idempotency_token] = stored
        # Many small calls can flood placement as well as one large one does.
        lane = lane_of(stored) or (stored.parent_key if submission.run_id else "")
        evaluations.queue(transaction, _pending_evaluation(submission, update, now), lane)
        return Verdict(accepted=True, problems=update.warnings)

    def _to_run_again(self, submission: Submission, stored: StoredJob) -> list[Allocation] | None:
        """The failed allocations that the submission has replaced, or None if it is no retry."""
        if submission.action == "retry":
            return retries.failed_allocations(self._store, stored)
        if submission.action == "evaluate" and submission.force_reschedule and not stored.stop:
            return retries.unreplaced(self._store, stored) or None
        return None

    def _existing_child(self, submission: Submission, parent: StoredJob, child: StoredJob) -> StoredJob | None:
        """The child job that this dispatch or launch has made already, if any. Raises JobError if none may start."""
        if earlier := self._by_token.get(submission.idempotency_token):
            return earlier
        if same_name := self._runs.get(child.key) if submission.run_id else jobs.get(self._store, child.key):
            if submission.action == "dispatch" or same_name.stop:
                raise JobError([Problem(f'job "{child.job.id}" has already been launched')])
            return same_name
        exclusive = periodic.is_scheduled(submission) and periodic.prohibits_overlap(parent.job)
        if exclusive and (unfinished := children.unfinished(self._store, parent.key)):
            raise JobError(
                [Problem(f'the launch is skipped for prohibit_overlap: "{split_job_key(unfinished)[1]}" has not ended')]
            )
        return None


def _pending_evaluation(submission: Submission, update: JobUpdate, now: float) -> Evaluation:
    job = update.stored.job
    return Evaluation(
        id=submission.id,
        namespace=job.namespace,
        job_id=job.id,
        job_version=update.stored.version,
        type=job.type,
        priority=job.priority,
        triggered_by=update.trigger,
        warnings=update.warnings,
        created_at=now,
        modified_at=now,
    )
