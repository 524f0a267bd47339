"""Checks the store's consistency. The records are the truth, and every index can be rebuilt from them."""

from serai.events.catalogue import EventType, RecheckBlockedJobs
from serai.model.event import Event
from serai.model.record import Value
from serai.retry import WRITE_CONFLICT, retry
from serai.store.admin import dump
from serai.store.admin.fsck import history, results
from serai.store.admin.fsck.encryption import undecryptable
from serai.store.admin.fsck.indexes import Repair, repairs
from serai.store.admin.fsck.invariants import violations
from serai.store.admin.fsck.records import DumpedRecords
from serai.store.redis import keys
from serai.store.redis.connection import Command, Store
from serai.store.redis.transaction import ConflictError, Transaction, commit

# Each attempt dumps the whole store, which blocks Redis.
_REPAIR_RETRY = WRITE_CONFLICT._replace(attempts=5)


class Fault(Value):
    message: str
    repairable: bool = False
    repaired: bool = False


def check(store: Store, *, repair: bool = False) -> list[Fault]:
    def attempt() -> list[Fault]:
        records = DumpedRecords(dump.take(store))
        needed = [*repairs(records), *results.repairs(records), *history.repairs(records)]
        # An index rebuilt without a record that could not be read would lose track of it for good.
        safe = not records.unreadable
        if repair and safe and needed:
            _apply(store, records.index, needed)
        beyond_repair = (*records.unreadable, *violations(records), *undecryptable(store, records))
        return [
            *(Fault(message=message) for message in beyond_repair),
            *(Fault(message=each.message, repairable=safe, repaired=repair and safe) for each in needed),
        ]

    return retry(attempt, _REPAIR_RETRY, ConflictError)


def _apply(store: Store, index: int, needed: list[Repair]) -> None:
    """Makes the repairs. Raises ConflictError, with nothing written, if the store has moved on from that index."""
    commands: list[Command] = [command for each in needed for command in each.commands]
    if not store.batch_unless_changed(keys.INDEX, str(index), [*commands, ("SET", keys.INDEX, index + 1)]):
        raise ConflictError("The store kept changing during the repair: stop the workers, and run it again.")
    transaction = Transaction()
    transaction.send(RecheckBlockedJobs())
    transaction.log(Event(type=EventType.STORE_REPAIRED, data={"repairs": len(needed)}))
    commit(store, transaction)
