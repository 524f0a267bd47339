"""The turns of a parameterized job's runs: which have started, and which wait for `serai.max_running`.

Only the validator hands turns out, and each commit checks the count, so placement need know nothing of the limit.
"""

from serai.events.catalogue import ReleaseJob
from serai.model import job_meta
from serai.model.record import split_job_key
from serai.model.stored_job import Hold, StoredJob
from serai.model.wording import counted
from serai.scheduling.fairness import owner_of
from serai.store.jobs import dependencies, jobs
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import pairs
from serai.store.redis.transaction import Transaction

RELEASED_AT_ONCE = 200
# Each priority has this range of scores in `keys.held_runs`, the highest first.
_SCORES_PER_PRIORITY = 10**12


class Turns:
    """One job's turns, as one transaction changes them."""

    def __init__(self, store: Store, transaction: Transaction, job: str, parent: StoredJob | None) -> None:
        """`parent` is the job with that key, or None if it has been purged."""
        self._store, self._transaction, self._job, self._parent = store, transaction, job, parent
        self._given = 0
        self._started, self._any_held = store.batch(
            [("SCARD", keys.started_runs(job)), ("EXISTS", keys.held_runs(job))]
        )
        self._last_scores: dict[str, int] = {}

    def take(self, run: StoredJob) -> Hold | None:
        """Gives the run its turn, or else puts it in line and returns its hold."""
        if canceled := self._cancellation():
            return canceled
        limit = self._limit(run)
        if self._parent and self._parent.hold:
            reason = f'it waits for the dependencies of "{self._parent.job.id}" to end'
        elif limit and (self._any_held or self._started + self._given >= limit):
            name, most = split_job_key(self._job)[1], counted(limit, "run")
            reason = f'it waits for its turn: "{name}" allows {most} at once ({job_meta.MAX_RUNNING})'
        else:
            self._start(run, limit)
            return None
        self._join_line(run)
        return Hold(kind="turn", reason=reason)

    def release(self) -> None:
        """Starts the runs at the head of the line whose turn has come, or cancels them if their parent was."""
        held, transaction = keys.held_runs(self._job), self._transaction
        if not self._any_held:
            transaction.expect_absent(held)
            transaction.call("DEL", keys.held_run_owners(self._job))
            return
        canceled = self._cancellation()
        if self._parent and self._parent.hold and not canceled:
            return
        transaction.expect_revision(keys.JOBS, self._job, self._parent.revision if self._parent else 0)
        limit = None if canceled or self._parent is None else job_meta.max_running(self._parent.job)
        wanted = min(RELEASED_AT_ONCE, limit - self._started if limit else RELEASED_AT_ONCE)
        names = self._store.call("ZRANGE", held, 0, wanted - 1) if wanted > 0 else []
        runs = jobs.load(self._store, names)
        for name in names:
            if (run := runs.get(name)) and run.hold and run.hold.kind == "turn":
                if not canceled:
                    if (limit := self._limit(run)) and self._started + self._given >= limit:
                        return
                    self._start(run, limit)
                dependencies.change_hold(transaction, run, canceled)
            transaction.call("ZREM", held, name)
        if names:
            transaction.send(ReleaseJob(job=self._job))

    def _limit(self, run: StoredJob) -> int | None:
        return job_meta.max_running((self._parent or run).job)

    def _cancellation(self) -> Hold | None:
        if not (self._parent and self._parent.hold and self._parent.hold.kind == "canceled"):
            return None
        return Hold(kind="canceled", reason=f'"{self._parent.job.id}" was cancelled: {self._parent.hold.reason}')

    def _start(self, run: StoredJob, limit: int | None) -> None:
        if limit:
            self._transaction.expect_fewer(keys.started_runs(self._job), limit - self._given)
        self._transaction.call("SADD", keys.started_runs(self._job), run.key)
        self._given += 1

    def _join_line(self, run: StoredJob) -> None:
        """Puts it behind its owner's last run, or just behind the head of the line, so that owners alternate."""
        held, owners = keys.held_runs(self._job), keys.held_run_owners(self._job)
        owner, lowest = f"{run.job.priority} {owner_of(run)}", first_score(run.job.priority)
        if owner not in self._last_scores:
            highest = f"({lowest + _SCORES_PER_PRIORITY}"
            head, last = self._store.batch(
                [("ZRANGEBYSCORE", held, lowest, highest, "WITHSCORES", "LIMIT", 0, 1), ("HGET", owners, owner)]
            )
            self._last_scores[owner] = max(lowest, int(last or 0), *(int(float(each)) for each in pairs(head).values()))
            # A turn may have come free since they were counted, with nobody in line to be told.
            self._transaction.send(ReleaseJob(job=self._job))
        self._last_scores[owner] += 1
        self._transaction.call("ZADD", held, self._last_scores[owner], run.key)
        self._transaction.call("HSET", owners, owner, self._last_scores[owner])
        self._any_held = True


def first_score(priority: int) -> int:
    return (100 - priority) * _SCORES_PER_PRIORITY


def has_turn(store: Store, run: StoredJob) -> bool:
    return bool(store.call("SISMEMBER", keys.started_runs(run.parent_key), run.key))


def give_up(transaction: Transaction, run: StoredJob) -> None:
    """Takes the run out of line, or gives its turn back."""
    transaction.call("ZREM", keys.held_runs(run.parent_key), run.key)
    transaction.call("SREM", keys.started_runs(run.parent_key), run.key)
    transaction.send(ReleaseJob(job=run.parent_key))
