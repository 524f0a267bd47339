"""Waiting for the end of many jobs at once. It follows the event log, and asks only about jobs that the log names."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from serai.client.retrying import retry_for
from serai.client.task_output import with_output
from serai.cluster.events import WAIT_S
from serai.cluster.operations import ClusterOperations
from serai.cluster.outcomes import MAX_JOBS
from serai.cluster.results import Answer
from serai.model.outcome import Outcome, Unfinished
from serai.model.problem import JobError, NotFoundError, SeraiError, UnavailableError, not_found
from serai.model.record import job_key, split_job_key
from serai.model.submission import submission_id

T = TypeVar("T")

UNAVAILABLE_TIMEOUT_S = 10.0
"""How long a wait for a submission goes on while the cluster, or every worker of the needed kind, is away."""
OUTAGE_TIMEOUT_S = 300.0
"""How long a wait for work goes on while the cluster is away. Tasks run on meanwhile."""
PAUSE_S = 0.03
"""Between two looks, so that a busy cluster's changes are read in batches."""
RECHECK_ALL_S = 60.0
FEW_JOBS = 16
"""Up to this many, asking about each is cheaper than reading the log."""

_STILL: dict[Unfinished, str] = {
    "queued": "is still queued",
    "waiting": "is still waiting, and `serai why` says what for",
    "running": "is still running",
    "stopping": "is still stopping",
}


class WaitTimeoutError(UnavailableError, TimeoutError):
    """The wait ended first. The submission is still queued, or its work goes on."""


def no_worker(stage: str) -> UnavailableError:
    return UnavailableError(
        f"No {stage} worker has shown up for {UNAVAILABLE_TIMEOUT_S:.0f} s: start one with "
        f"`serai worker {stage}` or `serai dev`; the job stays queued until then."
    )


@dataclass(eq=False)
class Awaited:
    """A job whose end is waited for, and what is known of it so far."""

    cluster: ClusterOperations
    namespace: str
    job_id: str
    submission: tuple[str, str] | None = None
    """The job and key of the submission that starts the work, until the validator has answered it."""
    job_is_known: bool = True
    """False for a dispatch or a launch, until the ID of its child is."""
    status: Unfinished = "queued"
    end: Outcome | SeraiError | None = None

    @property
    def key(self) -> str:
        return job_key(self.namespace, self.job_id)

    def result(self, timeout_s: float | None) -> Outcome:
        for _ in as_ended([self], timeout_s):
            pass
        if isinstance(self.end, SeraiError):
            raise self.end
        assert self.end is not None
        return self.end


def as_ended(awaited: Iterable[Awaited], timeout_s: float | None, *, output: bool = True) -> Iterator[Awaited]:
    """Yields each once it has its `end`. The timeout counts from this call, and there is always one look."""
    deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
    every = list(dict.fromkeys(awaited))

    def each_ended() -> Iterator[Awaited]:
        ended, by_cluster = list[Awaited](), defaultdict[ClusterOperations, list[Awaited]](list)
        for each in every:
            (by_cluster[each.cluster] if each.end is None else ended).append(each)
        yield from ended
        watches = [Watch(cluster, items, output=output) for cluster, items in by_cluster.items()]
        while watches:
            looked_at = time.monotonic()
            for watch in watches:
                yield from watch.look(deadline)
            watches = [watch for watch in watches if watch.left]
            if watches and looked_at >= deadline:
                raise timed_out([each for watch in watches for each in watch.left], len(every), timeout_s)
            if watches:
                time.sleep(max(0, min(PAUSE_S, deadline - time.monotonic())))
            if len(watches) == 1 and deadline - time.monotonic() > WAIT_S:
                watches[0].wait_for_change(deadline)

    return each_ended()


def timed_out(left: Sequence[Awaited], count: int, timeout_s: float | None) -> WaitTimeoutError:
    first = f'"{left[0].job_id}" {_STILL[left[0].status]}'
    if count == 1:
        return WaitTimeoutError(f"After {timeout_s:g} s, job {first}.")
    return WaitTimeoutError(f"After {timeout_s:g} s, {len(left):,} of {count:,} jobs have not ended: {first}.")


class Watch:
    """The jobs of one cluster that have yet to end."""

    def __init__(self, cluster: ClusterOperations, awaited: Iterable[Awaited], *, output: bool = True) -> None:
        self._cluster, self._output = cluster, output
        self.left = dict.fromkeys(awaited)
        self._unanswered = [each for each in self.left if each.submission]
        self._by_job: dict[str, list[Awaited]] = defaultdict(list)
        self._to_check: dict[str, None] = {}
        self._cursor: int | None = None
        self._all_checked_at = self._validator_seen_at = self._validator_checked_at = time.monotonic()
        for each in self.left:
            if not each.submission:
                self._follow(each)

    def look(self, deadline: float = math.inf) -> Iterator[Awaited]:
        """Yields those that have ended since the last look."""
        # The log is read first, so that whatever happens after the reads below is in its next stretch.
        self._call(deadline, self._read_news)
        yield from self._ended(self._call(deadline, self._read_answers))
        self._require_validator(deadline)
        due, self._to_check = list(self._to_check), {}
        for start in range(0, len(due), MAX_JOBS):
            yield from self._ended(self._call(deadline, partial(self._check, due[start : start + MAX_JOBS])))

    def wait_for_change(self, deadline: float = math.inf) -> None:
        self._call(deadline, partial(self._cluster.wait_for_events, self._cursor or 0))

    def _call(self, deadline: float, attempt: Callable[[], T]) -> T:
        def noting_outages() -> T:
            try:
                return attempt()
            except UnavailableError:
                # No worker can show itself during an outage, and Redis may come back without its last writes.
                self._validator_seen_at, self._all_checked_at = time.monotonic(), -math.inf
                raise

        return retry_for(min(OUTAGE_TIMEOUT_S, deadline - time.monotonic()), noting_outages)

    def _ended(self, ended: Sequence[Awaited]) -> Sequence[Awaited]:
        for each in ended:
            del self.left[each]
        return ended

    def _follow(self, awaited: Awaited) -> None:
        self._by_job[awaited.key].append(awaited)
        self._to_check[awaited.key] = None

    def _read_news(self) -> None:
        more = len(self._by_job) > FEW_JOBS and time.monotonic() < self._all_checked_at + RECHECK_ALL_S
        while more and self._cursor is not None:
            jobs, self._cursor, more = self._cluster.job_news(self._cursor)
            if jobs is None:
                break
            self._to_check |= dict.fromkeys(job for job in jobs if job in self._by_job)
            if not more:
                return
        self._cursor, self._all_checked_at = self._cluster.index(), time.monotonic()
        self._to_check = dict.fromkeys(self._by_job)

    def _read_answers(self) -> list[Awaited]:
        """Starts to follow the jobs of accepted submissions, and returns those that were refused.

        The validator goes roughly in order, so this stops at the first page in which it has answered none.
        """
        answered: dict[Awaited, Answer] = {}
        for start in range(0, len(self._unanswered), MAX_JOBS):
            page = {each: name for each in self._unanswered[start : start + MAX_JOBS] if (name := each.submission)}
            answers = self._cluster.submission_answers(list(page.values()))
            answered |= {each: self._named(each, answer) for each, answer in zip(page, answers, strict=True) if answer}
            if page and not any(answers):
                break
        for each, answer in answered.items():
            _take(each, answer)
        # Another thread may have taken an answer too, so they are sorted by what they hold.
        waiting, taken = list[Awaited](), list[Awaited]()
        for each in self._unanswered:
            (waiting if each.submission else taken).append(each)
        self._unanswered = waiting
        for each in taken:
            if each.end is None:
                self._follow(each)
        return [each for each in taken if each.end is not None]

    def _named(self, awaited: Awaited, answer: Answer) -> Answer:
        """With the ID of a dispatch's child where its evaluation has been collected. That ID ends like its own."""
        if awaited.job_is_known or answer.job_id or answer.refusal or not (name := awaited.submission):
            return answer
        found = self._cluster.runs(name[0], f"-{submission_id(*name)[:8]}")
        return answer._replace(job_id=split_job_key(found[0])[1]) if len(found) == 1 else answer

    def _require_validator(self, deadline: float) -> None:
        """Raises if submissions wait and no validator has shown up for a while, as `Handle.wait` does."""
        now, name = time.monotonic(), self._unanswered[0].submission if self._unanswered else None
        if name is None:
            self._validator_seen_at = now
        elif now - self._validator_checked_at > 1:
            self._validator_checked_at = now
            if self._call(deadline, partial(self._cluster.submission_has_worker, *name)):
                self._validator_seen_at = now
            elif now - self._validator_seen_at > UNAVAILABLE_TIMEOUT_S:
                raise no_worker("validator")

    def _check(self, jobs: list[str]) -> list[Awaited]:
        found = self._cluster.outcomes(jobs)
        if self._output:
            outcomes = {job: each for job, each in found.items() if isinstance(each, Outcome)}
            found |= zip(outcomes, with_output(self._cluster, list(outcomes.values())), strict=True)
        ended = []
        for job, news in found.items():
            if not isinstance(news, Outcome) and news in _STILL:
                for each in self._by_job[job]:
                    each.status = news
                if news == "stopping":
                    self._to_check[job] = None  # No event about the job as a whole marks the end of that.
                continue
            for each in self._by_job.pop(job):
                each.end = news if isinstance(news, Outcome) else _no_outcome(each.job_id, news)
                ended.append(each)
        return ended


def _take(awaited: Awaited, answer: Answer) -> None:
    if refusal := answer.refusal:
        awaited.end = NotFoundError(refusal.problems[0].message) if refusal.missing else JobError(refusal.problems)
    elif answer.job_id:
        awaited.job_id, awaited.job_is_known = answer.job_id, True
    elif not awaited.job_is_known:
        awaited.end = NotFoundError(f'The run of job "{awaited.job_id}" that this started is no longer on record.')
    awaited.submission = None


def _no_outcome(job_id: str, why: Unfinished) -> SeraiError:
    if why == "launches":
        return SeraiError(f'Job "{job_id}" only launches other jobs, so it has no result: ask for that of a run.')
    if why == "endless":
        return SeraiError(f'Job "{job_id}" is not meant to end, so it has no result: only batch and sysbatch jobs do.')
    return not_found("job", job_id)
