"""Waiting for a submission to be placed, or for its work to end."""

import math
import time
from collections.abc import Iterable, Iterator

from serai.client.retrying import retry_for
from serai.client.waiting import UNAVAILABLE_TIMEOUT_S, Awaited, WaitTimeoutError, as_ended, no_worker
from serai.cluster.operations import ClusterOperations
from serai.model.evaluation import Evaluation
from serai.model.outcome import Outcome
from serai.model.problem import JobError, NotFoundError, Problem, SeraiError, UnavailableError
from serai.model.record import split_job_key
from serai.model.submission import Verdict, submission_id

EVALUATION_POLL_S = 0.5
VERDICT_POLL_S = 0.02


class Handle:
    """A queued submission, whose outcome can be waited for."""

    def __init__(self, cluster: ClusterOperations, job: str, key: str, job_id: str | None) -> None:
        """`job` and `key` name the submission. `job_id` is the job that it changes or starts, if that is known."""
        self._cluster, self._job, self._key = cluster, job, key
        namespace, own_id = split_job_key(job)
        self._awaited = Awaited(cluster, namespace, job_id or own_id, (job, key), job_id is not None)

    @property
    def eval_id(self) -> str:
        return submission_id(self._job, self._key)

    @property
    def job_id(self) -> str:
        """For `dispatch` and `launch`, the child job's ID once it has been waited for."""
        return self._awaited.job_id

    def __repr__(self) -> str:
        return f"<submission {self.eval_id[:8]} of job {self.job_id!r}>"

    def accepted(self, timeout: float | None = None) -> list[Problem]:
        """Waits for the validator alone, and returns its warnings. Raises JobError if it refused."""
        verdict, _ = self._wait_until(timeout, finished=False)
        return list(verdict.problems)

    def wait(self, timeout: float | None = None) -> Evaluation:
        """Waits until the evaluation is finished, and returns it. Raises JobError if the validator refused."""
        _, evaluation = self._wait_until(timeout, finished=True)
        return evaluation

    def result(self, timeout: float | None = None) -> Outcome:
        """Waits until the batch job has ended, through restarts and rescheduling, and returns its outcome.

        Work that failed is an outcome too. Raises JobError if the validator refused, and TimeoutError.
        To give up waiting stops nothing.
        """
        return self._awaited.result(timeout)

    def _wait_until(self, timeout_s: float | None, *, finished: bool) -> tuple[Verdict, Evaluation]:
        worker_seen_at = checked_at = time.monotonic()
        deadline = math.inf if timeout_s is None else worker_seen_at + timeout_s
        stage, wait_s, step_s = "validator", 0.0, EVALUATION_POLL_S if finished else VERDICT_POLL_S

        def poll() -> tuple[Verdict, Evaluation] | None:
            nonlocal stage, worker_seen_at, checked_at
            try:
                verdict, evaluation = self._cluster.submission_outcome(self._job, self._key, wait_s, finished)
                if verdict is not None:
                    stage, evaluation = "placement", self._check_verdict(verdict, evaluation)
                    if not finished or evaluation.status != "pending":
                        return verdict, evaluation
                if time.monotonic() - checked_at > 1:
                    checked_at = time.monotonic()
                    worker_seen_at = checked_at if self._has_worker() else worker_seen_at
            except UnavailableError:
                worker_seen_at = time.monotonic()  # No worker can show itself during an outage.
                raise
            return None

        while not (outcome := retry_for(min(UNAVAILABLE_TIMEOUT_S, deadline - time.monotonic()), poll)):
            if time.monotonic() - worker_seen_at > UNAVAILABLE_TIMEOUT_S:
                raise no_worker(stage)
            if (wait_s := min(step_s, deadline - time.monotonic())) <= 0:
                idle = "" if self._has_worker() else f", and no {stage} worker is running"
                raise WaitTimeoutError(f'Job "{self.job_id}" is still queued for {stage} after {timeout_s} s{idle}.')
        return outcome

    def _check_verdict(self, verdict: Verdict, evaluation: Evaluation | None) -> Evaluation:
        """Returns the evaluation of an accepted submission, and raises for any other."""
        if verdict.missing:
            raise NotFoundError(verdict.problems[0].message)
        if not verdict.accepted:
            raise JobError(verdict.problems)
        if evaluation is None:
            raise NotFoundError(
                f'Evaluation "{self.eval_id[:8]}" has been collected or deleted. Its request was accepted all the same.'
            )
        self._awaited.job_id, self._awaited.job_is_known = evaluation.job_id, True
        return evaluation

    def _has_worker(self) -> bool:
        return self._cluster.submission_has_worker(self._job, self._key)


def awaited_by(handle: Handle) -> Awaited:
    """Not a method, because every method is public."""
    return handle._awaited


def as_completed(handles: Iterable[Handle], timeout: float | None = None) -> Iterator[Handle]:
    """Yields each handle once, when its job has ended or was refused. Its `result()` then returns or raises at once.

    Raises TimeoutError if some are left `timeout` seconds after this call. To give up waiting stops nothing.
    """
    by_awaited = {}
    for handle in handles:
        if not isinstance(handle, Handle):
            raise SeraiError(f"as_completed takes handles, not {handle!r:.80}.")
        by_awaited[handle._awaited] = handle
    return (by_awaited[each] for each in as_ended(by_awaited, timeout))
