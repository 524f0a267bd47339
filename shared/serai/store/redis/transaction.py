"""Guarded, atomic writes. Each named operation of the store builds one of these; `lua/commit.lua` applies it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from pydantic_core import to_json

from serai.events.catalogue import EventType
from serai.events.message import Message
from serai.model.allocation import Allocation
from serai.model.event import Event
from serai.model.node import Node
from serai.model.problem import UnavailableError
from serai.model.record import Record
from serai.model.service_instance import ServiceInstance
from serai.model.stored_form import encode
from serai.retry import WRITE_CONFLICT, retry
from serai.security.actor import current_actor
from serai.store.redis import keys
from serai.store.redis.connection import Store

T = TypeVar("T")

EVENT_LOG_LENGTH = 50_000
NODE_HISTORY_LENGTH = 100
# Lua's unpack fails near 8,000 values.
VALUES_PER_STEP = 1000
TRANSACTIONS_PER_CALL = 128
# About a thousand allocations, or 40 ms.
BYTES_PER_CALL = 700_000

# The commit script adds the first. The others are stored apart, and joined in when a record is read.
_NOT_STORED = {"revision", "state", "placements", "runner_trouble"}


class ConflictError(UnavailableError):
    """A guard failed: something changed since it was read. Nothing of that transaction was written."""


class Transaction:
    """Guards (`expect_*`) and writes. Either every guard holds and everything is written, or nothing is."""

    def __init__(self) -> None:
        self._guards: list[tuple[Any, ...]] = []
        self._steps: list[tuple[Any, ...]] = []
        self._usage_changes: dict[str, dict[str, Any]] = {}
        self._indexed = False
        self.needs_memory = False
        """Whether a full Redis is to refuse it. All others are applied, so accepted work is finished and collected."""
        self.on_commit: list[Callable[[], object]] = []

    def expect_revision(self, table: str, name: str, revision: int) -> None:
        """Expects the record at that revision, or for 0 no record."""
        self._guards.append(("revision", table, name, revision))

    def expect_value(self, table: str, name: str, value: str) -> None:
        """Expects the hash's field to have that value, or for the empty text to be absent."""
        self._guards.append(("equal", table, name, value))

    def expect_field(self, table: str, name: str) -> None:
        self._guards.append(("field", table, name))

    def expect_below(self, table: str, name: str, limit: int) -> None:
        self._guards.append(("below", table, name, limit))

    def expect_member(self, sorted_set: str, member: str, present: bool) -> None:
        self._guards.append(("member", sorted_set, member, present))

    def expect_fewer(self, set_key: str, limit: int) -> None:
        self._guards.append(("fewer", set_key, "", limit))

    def expect_absent(self, key: str) -> None:
        self._guards.append(("absent", key, ""))

    def expect_overdue(self, sorted_set: str, member: str) -> None:
        """Expects the member's score to be a time that has passed on Redis's clock."""
        self._guards.append(("overdue", sorted_set, member))

    def call(self, *command: str | int | float) -> None:
        """Adds a Redis command. It must not be able to fail, since Redis cannot undo the writes before it."""
        self._steps.append(("call", *map(str, command)))

    def call_in_chunks(self, command: str, key: str, members: Iterable[str]) -> None:
        """Adds a command such as SADD or HDEL, for any number of members."""
        listed = list(members)
        for start in range(0, len(listed), VALUES_PER_STEP):
            self._steps.append(("call", command, key, *listed[start : start + VALUES_PER_STEP]))

    def put(self, table: str, records: Mapping[str, Record]) -> None:
        """Stores the records in a hash, each at this transaction's revision."""
        flat: list[str] = []
        for name, record in records.items():
            flat += (name, encode(record, _NOT_STORED))
        for start in range(0, len(flat), VALUES_PER_STEP):
            self._steps.append(("put", table, flat[start : start + VALUES_PER_STEP]))
            self._indexed = True

    def add_at_revision(self, sorted_set: str, member: str, *, only_new: bool = False, offset: float = 0) -> None:
        """Scores the member with this transaction's revision."""
        self._steps.append(("add_at_revision", sorted_set, member, only_new, offset))
        self._indexed = True

    def schedule(self, sorted_set: str, member: str, delay_s: float = 0) -> None:
        """Scores the member with a time on Redis's clock, in ms."""
        self._steps.append(("schedule", sorted_set, member, round(delay_s * 1000)))

    def delete_if_unchanged(self, table: str, name: str, revision: int) -> None:
        """Deletes a record or event from a hash, unless a later one has taken its place."""
        self._steps.append(("delete_if_unchanged", table, name, revision))

    def delete_if_equal(self, table: str, name: str, value: str) -> None:
        self._steps.append(("delete_if_equal", table, name, value))

    def log(self, event: Event) -> None:
        self._steps.append(("log", _event_text(event)))
        self._indexed = True

    def log_node_change(self, watch_key: str, event: Event) -> None:
        """Logs a change of a node, adds it to the node's history, and sends `NodeChanged` to placement."""
        self._steps.append(("log_node_change", event.node_id, watch_key, _event_text(event), NODE_HISTORY_LENGTH))
        self._indexed = True

    def log_service(self, instance: ServiceInstance, *, registered: bool) -> None:
        """Logs that the instance came or went, and tells its readers. `release` has done so if its allocation ended."""
        kind = EventType.SERVICE_REGISTERED if registered else EventType.SERVICE_DEREGISTERED
        text = instance.model_dump_json(exclude={"meta", "checks"}, exclude_defaults=True)
        self._steps.append(("log_service", kind, text))
        self._indexed = True

    def keep_output(self, field: str, text: str, default_budget_bytes: int) -> None:
        """Stores an allocation's output unless it has some, and drops the oldest until all fit the budget."""
        self._steps.append(("keep_output", field, text, default_budget_bytes))

    def forget_output(self, fields: Sequence[str]) -> None:
        for start in range(0, len(fields), VALUES_PER_STEP):
            self._steps.append(("forget_output", fields[start : start + VALUES_PER_STEP]))

    def advance_index(self) -> None:
        """Raises the store's index even if no record or event is written, so that blocking queries return."""
        self._indexed = True

    def notify_node(self, node_id: str) -> None:
        """Tells the node's probe and runner, if they are listening, to read the store again."""
        self.call("PUBLISH", keys.node_channel(node_id), "")
        self.call("PUBLISH", keys.NODE_NOTICES, f"change {node_id}")

    def notify_readers(self, topics: Iterable[str]) -> None:
        """Tells the runners whose tasks read these topics, and no others. `release` does so for services by itself."""
        self._steps.append(("notify_readers", list(topics)))
        self._indexed = True

    def send(self, message: Message, delay_s: float = 0) -> None:
        """Queues the message. It is in its inbox once, due at the earliest time asked for."""
        self.push_item(message.queue, message.item, delay_s)

    def push_item(self, inbox: str, item: str, delay_s: float = 0) -> None:
        """`send` for an item that came out of an inbox, and so may be a message of a newer release."""
        self._steps.append(("push", inbox, item, max(0, round(delay_s * 1000))))

    def send_in_lane(self, message: Message, lane: str) -> None:
        """Queues the message behind the others of that lane, and of no other work. With no lane, it is `send`."""
        if lane:
            self._steps.append(("push_in_lane", message.queue, lane, message.item))
        else:
            self.send(message)

    def await_jobs(self, job: str, dependencies: Sequence[str], after_failure: str) -> None:
        """Has `ReleaseJob` sent once all have ended, or one has failed and `after_failure` is not "run"."""
        self._steps.append(("await_jobs", job, dependencies, after_failure))

    @property
    def awaits_jobs(self) -> bool:
        return any(step[0] == "await_jobs" for step in self._steps)

    def forget_dependencies(self, job: str) -> None:
        self._steps.append(("forget_dependencies", job))

    def announce_end(self, job: str, parent: str = "", *, endless: bool = False) -> None:
        """If the job has ended by this step, or is `endless`, tells the jobs that wait for it or for its turn."""
        self._steps.append(("announce_end", job, parent, endless))

    def send_if_fleet_changed(self, message: Message, position: int) -> None:
        """Queues the message if any node has changed, or gained free capacity, since that index."""
        self._steps.append(("push_if_changed", message.queue, message.item, position))

    def unlease(self, inbox: str, item: str, token: str, *, done: bool) -> None:
        """Ends the item's lease, which must still have that token. `done` also clears its count of failures."""
        self.expect_value(keys.inbox(inbox, "tokens"), item, token)
        self._steps.append(("unlease", inbox, item, done))

    def claim(self, allocation: Allocation, node: Node) -> None:
        """Adds the allocation's claim to the node's usage. Refused if it no longer fits, or the node has changed."""
        entry = self._usage_change(node.id)
        if "claim" not in entry:
            entry.update(claim=[0, 0, 0], ids=[], revision=node.revision, limit=node.usable)
        total, claim = entry["claim"], allocation.claim
        total[0] += claim.cpu_mhz
        total[1] += claim.memory_mb
        total[2] += claim.disk_mb
        if claim.ports or claim.cores or claim.volumes or claim.devices:
            total += claim.tokens()
        entry["ids"].append(allocation.id)

    def release(self, allocation: Allocation) -> None:
        """Takes the claim off the node's usage, unless that has been done, and logs the capacity change."""
        entry, claim = self._usage_change(allocation.node_id), allocation.claim
        if "releases" not in entry:
            event = Event(
                type=EventType.CAPACITY_CHANGE,
                node=allocation.node,
                node_id=allocation.node_id,
                data={"freed_by": allocation.job_id},
            )
            entry.update(releases={}, event=_event_text(event))
        entry["releases"][allocation.id] = (claim.cpu_mhz, claim.memory_mb, claim.disk_mb, *claim.tokens())

    def _usage_change(self, node_id: str) -> dict[str, Any]:
        self._indexed = True
        return self._usage_changes.setdefault(node_id, {"node": node_id})

    def payload(self) -> dict[str, Any]:
        usage = list(self._usage_changes.values())
        return {"guards": self._guards, "steps": self._steps, "usage": usage, "indexed": self._indexed}


def revision_of(text: str) -> int:
    """The revision of a stored text as a guard sees it, which is its first number. The rest may be unreadable."""
    found = re.search(r"[0-9]+", text)
    return int(found[0]) if found else 0


def _event_text(event: Event) -> str:
    EventType(event.type)  # Raises for a type that the catalogue lacks.
    if actor := current_actor():
        event = event.changed(actor=actor)
    return event.model_dump_json(exclude={"index", "time"}, exclude_defaults=True)


def _calls(transactions: Sequence[Transaction]) -> Iterator[tuple[list[Transaction], bytes]]:
    """Splits the transactions into runs, each with its JSON. A run is small, since it blocks Redis."""
    run: list[Transaction] = []
    payloads: list[bytes] = []
    size = 0
    for transaction in transactions:
        payload = to_json(transaction.payload())
        if run and (len(run) == TRANSACTIONS_PER_CALL or size + len(payload) > BYTES_PER_CALL):
            yield run, b"[%b]" % b",".join(payloads)
            run, payloads, size = [], [], 0
        run.append(transaction)
        payloads.append(payload)
        size += len(payload)
    if run:
        yield run, b"[%b]" % b",".join(payloads)


def _send(store: Store, transactions: Sequence[Transaction], payload: bytes) -> tuple[int, str]:
    needs_memory = int(any(transaction.needs_memory for transaction in transactions))
    arguments: list[str | bytes | int] = [keys.FORMAT_VERSION, EVENT_LOG_LENGTH, payload, needs_memory]
    arguments += store.fence() if store.fence else ()
    applied, _, refusal, need_wake_up = store.script("commit", *arguments, durable=True)
    if refusal == "lease":
        raise ConflictError("The lease ran out while the batch was in hand.")
    for transaction in transactions[:applied]:
        for callback in transaction.on_commit:
            callback()
    if need_wake_up:
        from serai.store.queues.wakeups import wake  # RQ is slow to import, and a reader never needs it.

        # The work is stored. If its wake-up is lost, a worker's sweep sends another.
        with suppress(UnavailableError):
            for inbox in need_wake_up:
                wake(store, inbox)
    return applied, refusal


def commit(store: Store, *transactions: Transaction) -> None:
    """Applies them in order. The first that is refused raises ConflictError, and the rest are not tried."""
    for run, payload in _calls(transactions):
        _, refusal = _send(store, run, payload)
        if refusal:
            raise ConflictError(f"The store changed meanwhile ({refusal}); try again.")


def commit_each(store: Store, transactions: Sequence[Transaction]) -> list[str]:
    """Applies those that can be. Returns, for each, the guard that refused it, or the empty text."""
    refusals: list[str] = []
    while len(refusals) < len(transactions):
        run, payload = next(_calls(transactions[len(refusals) : len(refusals) + TRANSACTIONS_PER_CALL]))
        applied, refusal = _send(store, run, payload)
        refusals += [""] * applied + [refusal] * bool(refusal)
    return refusals


def retry_on_conflict(attempt: Callable[[], T]) -> T:
    """Calls `attempt`, which reads and then commits, until no other writer gets in between the two."""
    return retry(attempt, WRITE_CONFLICT, ConflictError)
