"""A table's names in the order of a list, kept in memory so that a page reads only the records that it shows."""

import threading
import time
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from serai.model.event import Event
from serai.store.jobs.change_feed import ChangeFeed
from serai.store.redis.connection import FIELDS_PER_COMMAND, Store

ALL = "*"
# Deletions are seldom logged. Until the names are compared, a deleted one costs a page one wasted read.
COMPARE_EVERY_S = 60.0
# More than this many are quicker to add by sorting anew.
_FEW = 500
_LAST_CHARACTER = chr(0x10FFFF)


class Entry(NamedTuple):
    key: str
    """What the list is sorted by. It is unique, and never changes."""
    name: str
    namespace: str = ALL
    """`ALL` if only the record can tell."""


class Span(NamedTuple):
    """The part of a list that a reader wants."""

    prefix: str = ""
    start: str = ""
    """The key to begin at, or the nearest after it in the direction of reading."""
    reverse: bool = False
    expected: int = 0
    """How many it is likely to take; 0 for all."""


class Source(NamedTuple):
    table: str
    describe: Callable[[Store, Collection[str]], Iterable[Entry]]
    """The entries of the named records. It leaves out those that cannot be read."""
    named_by: Callable[[Store, list[Event]], Iterable[str] | None]
    """Names that include all that these events have added to the table, or None if they do not tell."""


class Listing:
    """Safe to share between threads. It may name a record that is gone."""

    def __init__(self, store: Store, source: Source) -> None:
        # A connection of its own, so that a new one means a lost one, and not that the shared pool grew.
        self._store, self._source, self._lock = store.clone(), source, threading.Lock()
        self._feed = ChangeFeed(self._store)
        self._entries: dict[str, Entry] = {}
        self._sorted: defaultdict[str, list[Entry]] = defaultdict(list)
        """For each namespace, and for `ALL`."""
        self._unreadable: set[str] = set()
        self._compared_at: float | None = None

    def chunks(self, namespace: str, span: Span) -> Iterator[list[Entry]]:
        """The entries in order, a growing number at a time. `span.prefix` is of their keys."""
        size, after = min(span.expected or FIELDS_PER_COMMAND, FIELDS_PER_COMMAND), None
        with self._lock:
            self._refresh()
        while True:
            with self._lock:
                chunk = _slice(self._sorted.get(namespace, []), span, after, size)
            if not chunk:
                return
            yield chunk
            size, after = min(2 * size, FIELDS_PER_COMMAND), chunk[-1].key

    def _refresh(self) -> None:
        compared_at, self._compared_at = self._compared_at, None  # An outage midway leads to a comparison.
        events, (size,) = self._feed.read_with([("HLEN", self._source.table)])
        if events is None:
            self._entries, self._sorted, self._unreadable = {}, defaultdict(list), set()
        names = None if events is None or compared_at is None else self._source.named_by(self._store, events)
        if names is not None and compared_at is not None:
            self._add({name for name in names if name not in self._entries} | self._unreadable)
            held = len(self._entries) + len(self._unreadable)
            if held == size or (held > size and time.monotonic() < compared_at + COMPARE_EVERY_S):
                self._compared_at = compared_at
                return
        stored = set(self._store.call("HKEYS", self._source.table))
        self._remove(self._entries.keys() - stored)
        self._add(stored - self._entries.keys())
        self._compared_at = time.monotonic()

    def _add(self, names: set[str]) -> None:
        entries = list(self._source.describe(self._store, names)) if names else []
        self._unreadable = names.difference(entry.name for entry in entries)
        for entry in entries:
            self._entries[entry.name] = entry
            for namespace in {ALL, entry.namespace}:
                (insort if len(entries) <= _FEW else list.append)(self._sorted[namespace], entry)
        if len(entries) > _FEW:
            for ordered in self._sorted.values():
                ordered.sort()

    def _remove(self, names: set[str]) -> None:
        for namespace in {ALL, *(self._entries.pop(name).namespace for name in names)} if names else ():
            self._sorted[namespace] = [entry for entry in self._sorted[namespace] if entry.name not in names]


def _slice(ordered: list[Entry], span: Span, after: str | None, size: int) -> list[Entry]:
    def key(entry: Entry) -> str:
        return entry.key

    low, high = (
        bisect_left(ordered, span.prefix, key=key),
        bisect_right(ordered, span.prefix + _LAST_CHARACTER, key=key),
    )
    if span.reverse:
        if after is not None:
            high = min(high, bisect_left(ordered, after, key=key))
        elif span.start:
            high = min(high, bisect_right(ordered, span.start, key=key))
        return ordered[max(low, high - size) : high][::-1]
    low = max(
        low, bisect_left(ordered, span.start, key=key) if after is None else bisect_right(ordered, after, key=key)
    )
    return ordered[low : min(high, low + size)]
