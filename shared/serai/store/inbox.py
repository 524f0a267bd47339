"""Durable queues of work, one for each kind of worker. Items are short names: `job:default/web`, `node:<id>`."""

from dataclasses import dataclass, field
from functools import partial

from serai.model.record import Value, new_id
from serai.store import keys
from serai.store.connection import Store
from serai.store.transaction import Transaction, commit, commit_each

VALIDATOR, PLACEMENT, KEEPER = NAMES = ("validator", "placement", "keeper")

# Renewed every second, so work that a dead worker held is taken up again within about five.
LEASE_MS = 4000
FAILURES_THAT_PARK = 5
# A worker shows itself every second.
PRESENCE_MS = 5000


@dataclass
class Lease:
    """A batch of items that one worker holds. Whatever it does not acknowledge is handed out again."""

    inbox: str
    token: str
    items: list[str]
    next_due_s: float | None = None
    open: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.open = set(self.items)

    def named(self, kind: str) -> list[str]:
        """What follows `<kind>:` in the items of that kind."""
        return [name for found, _, name in (item.partition(":") for item in self.items) if found == kind]

    def acknowledge(self, transaction: Transaction, item: str) -> None:
        """Finishes the item with the transaction, which is refused if the lease has gone to another worker."""
        transaction.unlease(self.inbox, item, self.token, done=True)
        transaction.on_commit.append(partial(self.open.discard, item))

    def fence(self) -> tuple[str, ...]:
        """What a commit shows to prove that the lease still runs. Its items run out together, so one is enough."""
        return next(((self.inbox, item, self.token) for item in self.open), ())


def claim(store: Store, inbox: str, limit: int, wait_s: float = 0, *, token: str = "", again: bool = False) -> Lease:
    """Leases what is due, first waiting up to `wait_s` for something to be pushed.

    `again` says that a claim with this token went unanswered, and frees whatever that one took.
    """
    token = token or new_id()
    # Sent together, the claim runs the moment the bell rings, and shares the pusher's write to disk.
    wait = [("BLPOP", keys.inbox(inbox, "bell"), f"{wait_s:.3f}")] if wait_s >= 0.001 else []
    arguments = (inbox, token, limit, LEASE_MS, FAILURES_THAT_PARK, int(again))
    items, next_due_ms = store.script("claim", *arguments, after=wait)
    return Lease(inbox, token, items, None if next_due_ms < 0 else next_due_ms / 1000)


def give_back(store: Store, lease: Lease, *, failed: bool = False) -> None:
    """Returns the open items at once, without waiting for the lease to run out."""
    transactions = []
    for item in lease.items:
        if item in lease.open:
            transaction = Transaction()
            transaction.push(lease.inbox, item, delay_s=0.2 if failed else 0)
            transaction.unlease(lease.inbox, item, lease.token, done=False)
            if failed:
                transaction.call("HINCRBY", keys.inbox(lease.inbox, "failures"), item, 1)
            transactions.append(transaction)
    commit_each(store, transactions)
    lease.open.clear()


def push(store: Store, inbox: str, *items: str) -> None:
    transaction = Transaction()
    for item in items:
        transaction.push(inbox, item)
    commit(store, transaction)


class QueueStatus(Value):
    name: str
    due: int
    leased: int
    timers: int
    """Items that are not due yet."""
    oldest_s: float
    """How long the oldest due item has waited."""
    parked: tuple[str, ...]
    workers: tuple[str, ...]


def status(store: Store, inbox: str) -> QueueStatus:
    now_ms, waiting = store.now_ms(), keys.inbox(inbox, "due")
    due, total, oldest, leased, parked, workers = store.batch(
        [
            ("ZCOUNT", waiting, "-inf", now_ms + 1),
            ("ZCARD", waiting),
            ("ZRANGE", waiting, 0, 0, "WITHSCORES"),
            ("ZCARD", keys.inbox(inbox, "leased")),
            ("ZRANGE", keys.inbox(inbox, "parked"), 0, -1),
            ("ZRANGEBYSCORE", keys.workers(inbox), now_ms - PRESENCE_MS, "+inf"),
        ],
        atomic=True,
    )
    return QueueStatus(
        name=inbox,
        due=due,
        leased=leased,
        timers=total - due,
        oldest_s=max(0, now_ms - float(oldest[1])) / 1000 if oldest else 0,
        parked=parked,
        workers=sorted(workers),
    )


def unpark(store: Store, inbox: str, item: str) -> None:
    transaction = Transaction()
    transaction.call("ZREM", keys.inbox(inbox, "parked"), item)
    transaction.call("HDEL", keys.inbox(inbox, "failures"), item)
    transaction.push(inbox, item)
    commit(store, transaction)
