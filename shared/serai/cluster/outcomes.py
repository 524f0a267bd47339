"""The outcomes of batch jobs, and their output. Each operation takes many, for a caller who waits for thousands."""

from collections.abc import Sized

from serai.cluster.base import OperationsBase, query
from serai.cluster.results import Answer, JobNews
from serai.model.outcome import Outcome, Unfinished
from serai.model.problem import SeraiError
from serai.model.record import split_job_key
from serai.model.submission import submission_id
from serai.model.task_output import AllocationOutput
from serai.security.rules import READ_JOBS, in_some_namespace
from serai.security.submissions import CHANGE_A_JOB
from serai.store.jobs import endings, outcomes, output

MAX_JOBS = 500
MAX_OUTPUTS = 200


class OutcomeOperations(OperationsBase):
    @query(in_some_namespace(*CHANGE_A_JOB))
    def submission_answers(self, submitted: list[tuple[str, str]]) -> list[Answer | None]:
        """For each job and key of a submission its answer, or None while it waits for the validator."""
        _check_size(submitted, MAX_JOBS)
        for namespace in {split_job_key(job)[0] for job, _ in submitted}:
            self._require(namespace, *CHANGE_A_JOB)
        found = endings.answers(self._store, [submission_id(job, key) for job, key in submitted])
        return [None if each is None else Answer(*each) for each in found]

    @query(READ_JOBS, cost="computes")
    def outcomes(self, jobs: list[str]) -> dict[str, Outcome | Unfinished]:
        """For each job its outcome, without output, or why it has none."""
        _check_size(jobs, MAX_JOBS)
        for namespace in {split_job_key(job)[0] for job in jobs}:
            self._require(namespace, "read-job")
        return outcomes.load(self._store, jobs)

    @query(in_some_namespace("read-logs", "read-fs"), cost="computes")
    def task_output(self, namespace: str, allocation_ids: list[str]) -> dict[str, AllocationOutput | None]:
        """The stored output of those of the allocations that wrote any; None where it is no longer kept."""
        _check_size(allocation_ids, MAX_OUTPUTS)
        self._require(namespace, "read-logs", "read-fs")
        return output.load(self._store, namespace, allocation_ids)

    @query(READ_JOBS, cost="computes")
    def runs(self, job: str, ending: str = "") -> list[str]:
        """The keys of the jobs that this one launched, collected ones too; only those with that `ending`, if given."""
        self._require_on_job(job, "read-job")
        return outcomes.runs_of(self._store, job, ending)

    @query(READ_JOBS)
    def job_news(self, index: int) -> JobNews:
        """The jobs that may have ended after that index, from the next stretch of the event log."""
        shown = self._namespace_filter("*", "read-job")
        jobs, cursor, more = endings.after(self._store, index)
        return JobNews(jobs and [job for job in jobs if shown(split_job_key(job)[0])], cursor, more)


def _check_size(items: Sized, most: int) -> None:
    if len(items) > most:
        raise SeraiError(f"One request may ask about {most} at most, not {len(items):,}.")
