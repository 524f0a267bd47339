"""The durable queue of each kind of worker. Its items are messages in their text form, such as `job:default/web`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from pydantic import ValidationError

from serai.events.catalogue import EventType, parse_message
from serai.events.message import Message, ToKeeper, ToPlacement, ToValidator
from serai.model.event import Event
from serai.model.problem import FormatError, SeraiError, UnavailableError
from serai.model.queue_status import QueueStatus
from serai.model.record import new_id
from serai.model.stored_form import first_error
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction, commit, commit_each

M = TypeVar("M", bound=Message)

VALIDATOR, PLACEMENT, KEEPER = NAMES = (ToValidator.queue, ToPlacement.queue, ToKeeper.queue)

# Renewed every second, so work that a dead worker held is taken up again within about five.
LEASE_MS = 4000
MAX_FAILURES = 5
# A worker records every second that it is alive, and counts as gone after this long.
PRESENCE_MS = 5000
MAX_REASON_LENGTH = 500
_WORKERS_DIED = "Each worker that took it died or stalled."


class StuckError(SeraiError):
    """Raised inside a worker's thread when one piece of work has taken too long."""

    def __init__(self) -> None:
        super().__init__("It took so long that it was interrupted.")


@dataclass
class Lease:
    """A batch of items that one worker holds. Whatever it does not acknowledge is handed out again."""

    inbox: str
    token: str
    items: list[str]
    next_due_s: float | None = None
    messages: list[Message] = field(default_factory=list)
    """The items that this release knows. The others have failed already: a newer worker may be able to take them."""
    open: set[str] = field(init=False)
    """The items that have not been acknowledged yet."""
    failures: dict[str, Exception] = field(default_factory=dict)
    """The items that could not be done. Each counts towards being parked."""
    steps: int = 0
    """Rises with each piece of work that is begun, so that a stuck batch can be told from a long one."""

    def __post_init__(self) -> None:
        self.open = set(self.items)
        for item in self.items:
            if (message := parse_message(self.inbox, item)) is None:
                self.failures[item] = SeraiError("This release does not know that kind of work.")
            else:
                self.messages.append(message)

    def of_type(self, message_type: type[M]) -> list[M]:
        return [message for message in self.messages if type(message) is message_type]

    @contextmanager
    def isolating(self, message: Message) -> Iterator[None]:
        """Wraps the work on one message. An error fails only that message, but an outage still ends the batch."""
        self.steps += 1
        try:
            yield
        except (UnavailableError, FormatError):
            raise
        except Exception as error:
            self.fail(message, error)

    def fail(self, message: Message, error: Exception) -> None:
        self.failures[message.item] = error

    def acknowledge(self, transaction: Transaction, message: Message) -> None:
        """Finishes the message with the transaction, which is refused if the lease has gone to another worker."""
        transaction.unlease(self.inbox, message.item, self.token, done=True)
        transaction.on_commit.append(partial(self.open.discard, message.item))

    def fence(self) -> tuple[str, ...]:
        """The inbox, an item and the token, by which a commit proves its lease. All items expire together."""
        return next(((self.inbox, item, self.token) for item in self.open), ())


def claim(store: Store, inbox: str, limit: int, wait_s: float = 0, *, token: str = "", again: bool = False) -> Lease:
    """Leases what is due, first waiting up to `wait_s` for a message to be sent.

    `again` says that the reply to a claim with this token was lost. Whatever that claim leased is freed first.
    """
    token = token or new_id()
    # In one pipeline, the claim runs the moment that work is signalled, and shares the sender's write to disk.
    wait = [("BLPOP", keys.inbox(inbox, "bell"), f"{wait_s:.3f}")] if wait_s >= 0.001 else []
    arguments = (inbox, token, limit, LEASE_MS, MAX_FAILURES, int(again))
    items, next_due_ms = store.script("claim", *arguments, after=wait)
    return Lease(inbox, token, items, None if next_due_ms < 0 else next_due_ms / 1000)


def give_back(store: Store, lease: Lease) -> None:
    """Returns the open items at once, without waiting for the lease to run out."""
    transactions = []
    for item in lease.items:
        if item in lease.open:
            transaction, error = Transaction(), lease.failures.get(item)
            transaction.push_item(lease.inbox, item, delay_s=0.2 if error else 0)
            transaction.unlease(lease.inbox, item, lease.token, done=False)
            if error:
                # Work that hangs is not worth four more tries.
                count = MAX_FAILURES if isinstance(error, StuckError) else 1
                transaction.call("HINCRBY", keys.inbox(lease.inbox, "failures"), item, count)
                transaction.call("HSET", keys.inbox(lease.inbox, "reasons"), item, reason_of(error))
            transactions.append(transaction)
    commit_each(store, transactions)
    lease.open.clear()


def reason_of(error: Exception) -> str:
    """A failure in one line, without the stored values that a ValidationError quotes."""
    if isinstance(error, ValidationError):
        return f"A record cannot be read: {first_error(error)}."
    return (str(error) if isinstance(error, SeraiError) else repr(error))[:MAX_REASON_LENGTH]


def status(store: Store, inbox: str) -> QueueStatus:
    now_ms, waiting = store.now_ms(), keys.inbox(inbox, "due")
    due, total, oldest, leased, parked, workers, lanes = store.batch(
        [
            ("ZCOUNT", waiting, "-inf", now_ms + 1),
            ("ZCARD", waiting),
            ("ZRANGE", waiting, 0, 0, "WITHSCORES"),
            ("ZCARD", keys.inbox(inbox, "leased")),
            ("ZRANGE", keys.inbox(inbox, "parked"), 0, -1),
            ("ZRANGEBYSCORE", keys.workers(inbox), now_ms - PRESENCE_MS, "+inf"),
            ("SMEMBERS", keys.inbox(inbox, "lanes")),
        ]
    )
    (reasons,) = store.fields((keys.inbox(inbox, "reasons"), parked))
    # Each lane has been counted as one item.
    in_lanes = sum(max(0, length - 1) for length in store.batch(("LLEN", keys.lane(inbox, lane)) for lane in lanes))
    return QueueStatus(
        name=inbox,
        due=due + in_lanes,
        leased=leased,
        timers=max(0, total - due),
        oldest_s=max(0, now_ms - float(oldest[1])) / 1000 if oldest else 0,
        parked=parked,
        workers=sorted(workers),
        reasons={item: reasons.get(item, _WORKERS_DIED) for item in parked},
    )


def failing(store: Store, messages: Sequence[M]) -> list[M]:
    """Those of one inbox's messages that failed when they were last tried, which includes the parked ones."""
    if not messages:
        return []
    (counts,) = store.fields((keys.inbox(messages[0].queue, "failures"), [message.item for message in messages]))
    return [message for message in messages if message.item in counts]


def unpark(store: Store, inbox: str, item: str) -> None:
    """Queues a parked item again, with its failures forgotten."""
    transaction = Transaction()
    transaction.call("ZREM", keys.inbox(inbox, "parked"), item)
    for part in ("failures", "reasons"):
        transaction.call("HDEL", keys.inbox(inbox, part), item)
    transaction.push_item(inbox, item)
    transaction.log(Event(type=EventType.PARKED_WORK_RETRIED, data={"queue": inbox, "item": item}))
    commit(store, transaction)
