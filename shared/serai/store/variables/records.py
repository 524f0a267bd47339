"""The record of one variable: reading it, its encryption, and the transaction that changes it."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from serai.events.catalogue import EventType
from serai.model.commands import command_line
from serai.model.event import Event
from serai.model.keyring import Sealed
from serai.model.problem import JobError, SeraiError
from serai.model.record import new_id
from serai.model.variable import Lock, Outcome, StoredVariable, Variable
from serai.store.access import keyring
from serai.store.access.namespaces import NamespaceGate
from serai.store.nodes import readers
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.failures import UnreadableError
from serai.store.redis.parsing import parse_one
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict, revision_of

WRITTEN, DELETED = EventType.VARIABLE_WRITTEN, EventType.VARIABLE_DELETED
LOCKED, UNLOCKED = EventType.VARIABLE_LOCKED, EventType.VARIABLE_UNLOCKED


def name_of(namespace: str, path: str) -> str:
    """The field in `keys.VARIABLES`. The ciphertext is bound to it, so it cannot be moved to another variable."""
    if "/" in namespace:
        raise SeraiError("A namespace's name has no slash.")
    return f"{namespace}/{path}"


def seal(store: Store, name: str, items: Mapping[str, str]) -> Sealed:
    plaintext = json.dumps(items, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return keyring.seal(store, plaintext.encode(), name)


def unseal(store: Store, name: str, sealed: Sealed | None) -> dict[str, str]:
    return json.loads(keyring.unseal(store, sealed, name)) if sealed else {}


class Found(NamedTuple):
    """What the store has at a path, at one moment on Redis's clock."""

    namespace: str
    path: str
    text: str | None
    stored: StoredVariable | None
    """None too for a record that cannot be read, so that it can be written anew or deleted."""
    now: float

    @property
    def name(self) -> str:
        return name_of(self.namespace, self.path)

    @property
    def lock(self) -> Lock | None:
        return self.stored.lock_at(self.now) if self.stored else None

    @property
    def modify_index(self) -> int:
        return self.stored.modify_index if self.stored else 0

    @property
    def blank(self) -> Variable:
        return Variable(namespace=self.namespace, path=self.path)

    def transaction(self) -> Transaction:
        """One that is refused if the record has changed since."""
        transaction = Transaction()
        transaction.expect_revision(keys.VARIABLES, self.name, revision_of(self.text or ""))
        return transaction

    def modified(self, **fields: object) -> StoredVariable:
        """The record with these fields, under a new modify index."""
        base = self.stored or StoredVariable(namespace=self.namespace, path=self.path, created_at=self.now)
        return base.changed(modify_index=0, modified_at=self.now, **fields)

    def refusal(self, why: str) -> Outcome:
        return Outcome(variable=self.blank, conflict=f'The variable "{self.path}" {why}.')


def find(store: Store, namespace: str, path: str) -> Found:
    name, stored = name_of(namespace, path), None
    text, (seconds, microseconds) = store.batch([("HGET", keys.VARIABLES, name), ("TIME",)])
    if text is not None:
        with suppress(UnreadableError):
            stored = parse_one(StoredVariable, keys.VARIABLES, name, text).with_indexes()
    return Found(namespace, path, text, stored, int(seconds) + int(microseconds) / 1e6)


def announce(transaction: Transaction, found: Found, event_type: str) -> None:
    """Logs the change, by its path alone, and tells the nodes whose tasks read the variable."""
    transaction.log(Event(type=event_type, namespace=found.namespace, data={"variable": found.path}))
    readers.variable_changed(transaction, found.namespace, found.path)


def write(
    store: Store,
    namespace: str,
    path: str,
    event_type: str,
    decide: Callable[[Found], StoredVariable | Outcome],
    items: Mapping[str, str],
) -> Outcome:
    """Stores the record that `decide` makes of what is there, unless it answers with an outcome.

    The answer shows `items`, and so never one that the caller did not give.
    """
    change_id = new_id()

    def attempt() -> Outcome:
        found = find(store, namespace, path)
        # A commit that is sent again after a lost reply is refused, although the change was made.
        if found.stored and found.stored.change_id == change_id:
            return Outcome(variable=found.stored.opened(found.now, items))
        if isinstance(record := decide(found), Outcome):
            return record
        transaction = found.transaction()
        if found.text is None:
            _admit(store, transaction, namespace)
        if items and record.sealed:
            keyring.expect_key(transaction, record.sealed)
            transaction.needs_memory = True
        transaction.put(keys.VARIABLES, {found.name: record.changed(change_id=change_id)})
        announce(transaction, found, event_type)
        commit(store, transaction)
        written = record.changed(revision=_index_of(store, found, change_id))
        return Outcome(variable=written.opened(found.now, items))

    return retry_on_conflict(attempt)


def _admit(store: Store, transaction: Transaction, namespace: str) -> None:
    try:
        NamespaceGate(store, [namespace], None).admit(transaction, namespace)
    except JobError:
        command = command_line("namespace apply", namespace)
        raise SeraiError(f'There is no namespace "{namespace}": create it with `{command}`.') from None


def _index_of(store: Store, before: Found, change_id: str) -> int:
    """The modify index of a change just made. If another has followed already, one that fails check-and-set."""
    latest = find(store, before.namespace, before.path).stored
    if latest is None:
        return max(before.modify_index, 1)
    return latest.modify_index if latest.change_id == change_id else latest.modify_index - 1
