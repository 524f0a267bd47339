"""Reads how copies and runs ended, once each: that takes their allocations and their output, and there can be many."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from serai.cluster.cached import CachedOperations
from serai.cluster.outcomes import MAX_JOBS, MAX_OUTPUTS
from serai.model.allocation import Allocation
from serai.model.job import Job
from serai.model.job_entry import JobEntry
from serai.model.outcome import Outcome, TaskResult
from serai.model.record import job_key
from serai.scheduling.attempts import attempt_of
from serai_workers.api.dashboard.batch.failures import MAX_TEXT_LENGTH, Failure
from serai_workers.api.dashboard.batch.progress import Work

T = TypeVar("T")

MAX_READ_AT_ONCE = 1000
"""Failures in one request. The page asks again, so the rest follow."""
MAX_REMEMBERED_JOBS = 20


class Endings:
    """What has been read of one job's copies or runs, by callers who all may, or all may not, read its logs."""

    def __init__(self, namespace: str, with_logs: bool) -> None:
        self._namespace, self._with_logs = namespace, with_logs
        self._failures: dict[Hashable, Failure] = {}
        self._collected: dict[str, tuple[Work, Failure | None]] = {}

    def of_runs(self, cluster: CachedOperations, failed: Sequence[JobEntry]) -> list[Failure]:
        """The failures of those of the stored runs that have been read so far."""
        names = {each.key: (each.key, each.state.revision) for each in failed}
        unread = [key for key, name in names.items() if name not in self._failures][:MAX_READ_AT_ONCE]
        found = {names[key]: _failure_of(outcome) for key, outcome in _outcomes(cluster, unread)}
        return self._remember(cluster, list(names.values()), found)

    def of_copies(self, cluster: CachedOperations, job: Job, failed: Sequence[Allocation]) -> list[Failure]:
        unread = islice((each for each in failed if each.id not in self._failures), MAX_READ_AT_ONCE)
        found = {each.id: _failure(each.job_key, "It failed", attempt_of(each, job).tasks) for each in unread}
        return self._remember(cluster, [each.id for each in failed], found)

    def of_collected(self, cluster: CachedOperations, runs: Sequence[str]) -> list[tuple[Work, Failure | None]]:
        """For those of the runs that have an outcome. The others are still queued for the validator."""
        outcomes = dict(_outcomes(cluster, [key for key in runs if key not in self._collected]))
        failed = {key: _failure_of(each) for key, each in outcomes.items() if each.status in ("failed", "canceled")}
        failed = self._with_last_lines(cluster, failed)
        known = self._collected | {
            key: (Work(each.status, each.finished_at), failed.get(key)) for key, each in outcomes.items()
        }
        self._collected = {key: known[key] for key in runs if key in known}
        return list(self._collected.values())

    def _remember(self, cluster: CachedOperations, names: Sequence[T], found: Mapping[T, Failure]) -> list[Failure]:
        known = self._failures | self._with_last_lines(cluster, found)
        self._failures = {name: known[name] for name in names if name in known}
        return list(self._failures.values())

    def _with_last_lines(self, cluster: CachedOperations, failures: Mapping[T, Failure]) -> dict[T, Failure]:
        result = dict(failures)
        ran = [(name, each.task) for name, each in failures.items() if each.task and self._with_logs]
        for start in range(0, len(ran), MAX_OUTPUTS):
            chunk = ran[start : start + MAX_OUTPUTS]
            outputs = cluster.task_output(self._namespace, [task.allocation_id for _, task in chunk])
            for name, task in chunk:
                if (output := outputs.get(task.allocation_id)) and (written := output.tasks.get(task.task)):
                    line = written.stderr.text.strip().rpartition("\n")[2].strip()
                    result[name] = result[name]._replace(last_line=line[:MAX_TEXT_LENGTH])
        return result


class EndingsCache:
    """The endings of the jobs that were last looked at. For one thread."""

    def __init__(self) -> None:
        self._by_job: dict[tuple[str, bool], Endings] = {}

    def of(self, job: Job, with_logs: bool) -> Endings:
        name = job_key(job.namespace, job.id), with_logs
        known = self._by_job.pop(name, None)
        self._by_job[name] = known or Endings(job.namespace, with_logs)
        if len(self._by_job) > MAX_REMEMBERED_JOBS:
            del self._by_job[next(iter(self._by_job))]
        return self._by_job[name]


def _outcomes(cluster: CachedOperations, jobs: list[str]) -> Iterator[tuple[str, Outcome]]:
    for start in range(0, len(jobs), MAX_JOBS):
        found = cluster.outcomes(jobs[start : start + MAX_JOBS])
        yield from ((key, each) for key, each in found.items() if isinstance(each, Outcome))


def _failure_of(outcome: Outcome) -> Failure:
    reason = f"It was cancelled because {outcome.reason}" if outcome.status == "canceled" else outcome.reason
    return _failure(job_key(outcome.namespace, outcome.job_id), reason, outcome.tasks)


def _failure(job: str, reason: str, tasks: Sequence[TaskResult]) -> Failure:
    # A task that ends first has its siblings stopped, and they then count as failed too.
    failed = min(
        (task for task in tasks if not task.ok), key=lambda task: task.finished_at or float("inf"), default=None
    )
    return Failure(job, failed.error if failed else reason, failed)
