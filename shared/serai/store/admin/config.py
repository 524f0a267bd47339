"""The cluster's scheduler configuration, and its counters."""

from collections.abc import Callable

from pydantic import ValidationError

from serai.events.catalogue import EventType, RecheckBlockedJobs
from serai.model.event import Event
from serai.model.scheduler_config import SchedulerConfig
from serai.model.stored_form import decode, first_error, salvage
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.failures import UnreadableError, warn_unreadable
from serai.store.redis.parsing import pairs
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict, revision_of

SCHEDULER = "scheduler"


def scheduler(store: Store) -> SchedulerConfig:
    return parse_scheduler(store.call("HGET", keys.CONFIG, SCHEDULER))


def parse_scheduler(text: str | None) -> SchedulerConfig:
    """Parses the configuration. A setting that cannot be read gets its default, since all placement needs this."""
    try:
        return decode(SchedulerConfig, text or "{}")
    except ValidationError as error:
        warn_unreadable(UnreadableError(keys.CONFIG, SCHEDULER, first_error(error)))
        return salvage(SchedulerConfig, text or "", error, revision=revision_of(text or ""))


def write_scheduler(transaction: Transaction, old: SchedulerConfig, new: SchedulerConfig) -> None:
    transaction.expect_revision(keys.CONFIG, SCHEDULER, old.revision)
    if new != old:
        transaction.put(keys.CONFIG, {SCHEDULER: new})
        transaction.log(Event(type=EventType.SCHEDULER_CONFIGURED))
    if new.preempting != old.preempting or (old.paused and not new.paused):
        transaction.send(RecheckBlockedJobs())


def update_scheduler(store: Store, change: Callable[[SchedulerConfig], SchedulerConfig]) -> SchedulerConfig:
    def attempt() -> SchedulerConfig:
        old, transaction = scheduler(store), Transaction()
        new = change(old)
        write_scheduler(transaction, old, new)
        commit(store, transaction)
        return new

    return retry_on_conflict(attempt)


def count(transaction: Transaction, counter: str, amount: int = 1) -> None:
    transaction.call("HINCRBY", keys.COUNTERS, counter, amount)


def counters(store: Store) -> dict[str, float]:
    return {name: float(value) for name, value in pairs(store.call("HGETALL", keys.COUNTERS)).items()}
