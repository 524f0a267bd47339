"""Holds a job back for its dependencies or its turn, and releases it."""

from serai.events.catalogue import ReleaseJob
from serai.model import job_meta
from serai.model.problem import JobError
from serai.model.record import job_key, split_job_key
from serai.model.stored_job import Hold, StoredJob
from serai.store.jobs import dependencies, jobs, turns
from serai.store.jobs.turns import Turns
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction
from serai.submissions import dependencies as rules


class Holds:
    """Decides the holds of the jobs that one transaction stores, and adds to it whatever indexes them."""

    def __init__(self, store: Store, transaction: Transaction) -> None:
        self._store, self._transaction = store, transaction
        self._turns: dict[str, Turns] = {}
        self._standings: dict[str, dict[str, rules.Standing]] = {}

    def apply(self, action: str, old: StoredJob | None, new: StoredJob) -> StoredJob:
        """`new` with its hold, or `new` itself if that is unchanged. Raises JobError before it adds any write."""
        hold = self._hold(action, old, new)
        if old and old.job.parameterized and not old.job.dispatched:
            self._transaction.send(ReleaseJob(job=old.key))  # Its limit or its hold may have changed.
        if not rules.can_end(new.job):
            self._transaction.announce_end(new.key, endless=True)
        return new if hold == new.hold else new.changed(hold=hold)

    def release(self, job: str) -> None:
        """Ends the job's wait for its dependencies if that is over, or else starts its runs whose turn has come."""
        stored = jobs.get(self._store, job)
        if not (stored and stored.hold and stored.hold.kind == "dependencies"):
            Turns(self._store, self._transaction, job, stored).release()
        elif (hold := dependencies.remaining_hold(self._store, stored)) != stored.hold:
            self._transaction.forget_dependencies(job)
            dependencies.change_hold(self._transaction, stored, hold or self._take_turn(stored))

    def _hold(self, action: str, old: StoredJob | None, new: StoredJob) -> Hold | None:
        held = old.hold if old else None
        if new.stop:
            if old and held:
                self._leave(old)
            if held and new.job.is_parent and not (new.job.dispatched or new.job.parameterized is None):
                # Its runs that wait for its dependencies must not start without them.
                return (
                    held if held.kind == "canceled" else Hold(kind="canceled", reason="it was stopped while it waited")
                )
            return None
        asked_again = action == "retry" or (action == "register" and held is not None and held.kind == "canceled")
        if (new is old and not asked_again) or (action == "scale" and held):
            return held
        names = [] if action == "scale" else job_meta.dependencies(new.job.meta)
        if not (names or held or _takes_turns(new)):
            return None
        running = old is not None and self._is_running(old)
        hold, unfinished = None, list[str]()
        if names and (action == "register" or not running):
            hold, unfinished = self._dependencies(old, new, names)
        if running:
            if hold:
                raise rules.running_error(new.job, hold)
            return None
        if old and _takes_turns(old) and not hold and turns.has_turn(self._store, old):
            return None
        if old:
            self._leave(old)
        if hold and hold.kind == "dependencies":
            dependencies.wait(self._transaction, new, unfinished)
        return hold or self._take_turn(new)

    def _dependencies(self, old: StoredJob | None, new: StoredJob, names: list[str]) -> tuple[Hold | None, list[str]]:
        """The hold that these job IDs call for, and the keys of those that have not ended."""
        namespace = new.job.namespace
        if (after := new.job.meta[job_meta.AFTER]) not in self._standings:
            self._standings[after] = dependencies.standings(self._store, namespace, names, self._transaction)
        standings = self._standings[after]
        passed = set(job_meta.dependencies(old.job.meta)) if old and not (old.hold or old.stop) else set()
        if problems := rules.problems(namespace, standings, passed):
            raise JobError(problems)
        unfinished = [job_key(namespace, name) for name, standing in standings.items() if standing == "unfinished"]
        if unfinished and (cycle := dependencies.cycle(self._store, self._transaction, new.key, set(unfinished))):
            raise rules.cycle_error([split_job_key(name)[1] for name in cycle])
        return rules.hold_for(new.job, standings), unfinished

    def _is_running(self, old: StoredJob) -> bool:
        """Whether it has live allocations. The transaction is refused if placement gives it its first meanwhile."""
        if old.stop or old.hold or old.job.is_parent:
            return False
        state = jobs.states(self._store, [old.key]).get(old.key)
        if state and state.status == "running":
            return True
        self._transaction.expect_revision(keys.JOB_STATES, old.key, state.revision if state else 0)
        return False

    def _leave(self, old: StoredJob) -> None:
        """Ends whatever wait or turn the job had."""
        self._transaction.forget_dependencies(old.key)
        if _takes_turns(old):
            turns.give_up(self._transaction, old)

    def _take_turn(self, stored: StoredJob) -> Hold | None:
        if not _takes_turns(stored):
            return None
        if (parent := stored.parent_key) not in self._turns:
            self._turns[parent] = Turns(self._store, self._transaction, parent, jobs.get(self._store, parent))
        return self._turns[parent].take(stored)


def _takes_turns(stored: StoredJob) -> bool:
    return stored.job.dispatched and bool(stored.parent_id)
