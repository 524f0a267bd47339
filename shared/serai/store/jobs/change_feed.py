"""Follows the event log, so that a cache of jobs or allocations reads only what has changed."""

from collections.abc import Sequence
from typing import Any

from serai.events.catalogue import EventType
from serai.model.event import Event
from serai.store.admin.events import parse_event
from serai.store.redis import keys
from serai.store.redis.connection import Command, Store

# Well within the length of the log. A cache that is further behind is quicker to load anew.
MAX_BEHIND = 20_000
EVENTS_PER_READ = 2000

_UNSPECIFIC = (EventType.STORE_REPAIRED, EventType.UNREADABLE)


class ChangeFeed:
    """One reader's place in the log. The store must be one whose `generation` rises only with a lost connection."""

    def __init__(self, store: Store) -> None:
        self._store, self._generation = store, store.generation
        self._position: int | None = None

    def skip_to(self, index: int) -> None:
        """Passes over the events up to that index, for a reader that has just loaded all that it holds."""
        own = self._position if self._generation == self._store.generation else None
        self._position, self._generation = max(index, own or 0), self._store.generation

    def read(self) -> list[Event] | None:
        """The events since the last call. None if anything may have changed, as on the first call."""
        return self.read_with(())[0]

    def read_with(self, commands: Sequence[Command]) -> tuple[list[Event] | None, list[Any]]:
        """As `read`, with the replies to the commands, which reflect no change that comes after those events."""
        store, position = self._store, self._position
        self._position = None  # So that an outage midway loses no event unnoticed.
        first_read = [] if position is None else [_range(position)]
        replies = store.batch([*commands, ("GET", keys.INDEX), *first_read])
        replies, (stored_index, *entries) = replies[: len(commands)], replies[len(commands) :]
        index, events = int(stored_index or 0), None
        if position is not None and 0 <= index - position <= MAX_BEHIND:
            events = chunk = _parse(entries[0])
            while len(chunk) == EVENTS_PER_READ and chunk[-1].index < index:
                events = events + (chunk := _parse(store.call(*_range(chunk[-1].index))))
        if events and any(event.type in _UNSPECIFIC for event in events):
            events = None
        if self._generation != store.generation:
            events = None
        self.skip_to(max(index, events[-1].index) if events else index)
        return events, replies


def allocations_named(event: Event) -> list[str]:
    """The IDs of the allocations that the event is about."""
    if not event.type.startswith("allocation"):
        return []
    one = event.data.get("allocation")
    return [one] if one else list(event.data.get("allocations", ()))


def _range(position: int) -> Command:
    return "XRANGE", keys.EVENTS, f"{position + 1}-0", "+", "COUNT", EVENTS_PER_READ


def _parse(entries: Sequence[Any]) -> list[Event]:
    return [parse_event(fields[1], int(name.partition("-")[0])) for name, fields in entries]
