"""Queueing changes to jobs, and following them.

A caller names a submission by its job and a key of their choice. The ID is derived from both, so that nobody can take
or read the ID of a submission in another namespace.
"""

from serai.cluster.base import LARGE_BYTES, operation, query
from serai.cluster.results import SubmissionOutcome
from serai.cluster.versions import VersionOperations
from serai.events.catalogue import EvaluateJob, ValidateSubmission
from serai.model.problem import SeraiError
from serai.model.record import new_id, split_job_key
from serai.model.submission import Submission, submission_id
from serai.security.rules import in_some_namespace
from serai.security.submissions import CHANGE_A_JOB, rule_for, volume_rules
from serai.security.visibility import visible_evaluation
from serai.store.jobs import jobs, submissions
from serai.store.queues import inbox

MAX_WAIT_S = 2.0

_CHANGE_JOBS = in_some_namespace(*CHANGE_A_JOB)._replace(needs="submit-job, scale-job or dispatch-job in a namespace")


class SubmissionOperations(VersionOperations):
    @operation(_CHANGE_JOBS, repeatable=True, cost="computes", max_bytes=LARGE_BYTES)
    def submit(self, batch: list[Submission]) -> list[str]:
        """Queues all, or none if one is not allowed. Each `id` is given as a key. Returns the keys that were used."""
        if not self.rights.management:
            for submission in batch:
                self._check_rights(submission)
        used = [new_id() if self._is_key_used_up(each) else each.id for each in batch]
        keyed = zip(batch, used, strict=True)
        submissions.submit(self._store, [each.changed(id=submission_id(each.job_key, key)) for each, key in keyed])
        return used

    @query(_CHANGE_JOBS, cost="waits")
    def submission_outcome(self, job: str, key: str, wait_s: float = 0, placements: bool = False) -> SubmissionOutcome:
        """The verdict and the evaluation so far, after waiting up to `wait_s` for the submission to be answered."""
        self._require_on_job(job, *CHANGE_A_JOB)
        verdict, evaluation = submissions.outcome(self._store, submission_id(job, key), min(wait_s, MAX_WAIT_S))
        evaluation = evaluation and visible_evaluation(self.rights, evaluation)
        if placements and evaluation and evaluation.status != "pending":
            evaluation = self._with_placements(evaluation)
        return SubmissionOutcome(verdict, evaluation)

    @query(_CHANGE_JOBS)
    def submission_has_worker(self, job: str, key: str) -> bool:
        """Whether the queue that it waits in has a worker. Raises if it is parked or gone, since no wait would help."""
        _, evaluation = self.submission_outcome(job, key)
        message = EvaluateJob(job=evaluation.job_key) if evaluation else ValidateSubmission(job=job)
        queue, job_id = inbox.status(self._store, message.queue), split_job_key(message.job)[1]
        if message.item in queue.parked:
            raise SeraiError(
                f'Job "{job_id}" kept crashing its {message.queue} worker and is parked: see `serai queue status`.'
            )
        if not submissions.known(self._store, submission_id(job, key)):
            raise SeraiError(f'Redis no longer has the submission of job "{job_id}": submit it again.')
        return bool(queue.workers)

    def _check_rights(self, submission: Submission) -> None:
        rule_for(submission).check(self.rights)
        job = None
        if submission.action == "register":
            from serai.jobspec.wire import from_wire

            job = from_wire(submission.job)
        elif submission.action == "revert" and (
            old := jobs.version(self._store, submission.job_key, submission.version)
        ):
            job = old.job
        elif submission.action == "start" and (stopped := jobs.get(self._store, submission.job_key)):
            job = stopped.job
        for rule in volume_rules(job, submission.namespace) if job else ():
            rule.check(self.rights)

    def _is_key_used_up(self, submission: Submission) -> bool:
        """Whether an earlier dispatch with this idempotency key was refused, or its run is gone.

        This one then needs a new ID. The validator still starts at most one run for the key.
        """
        if not submission.idempotency_token:
            return False
        verdict, evaluation = submissions.outcome(self._store, submission_id(submission.job_key, submission.id))
        if verdict is None:
            return False
        run = jobs.get(self._store, evaluation.job_key) if verdict.accepted and evaluation else None
        return run is None or run.purge
