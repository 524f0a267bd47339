"""Finds events of one type among the latest in the log."""

from serai.model.event import Event
from serai.store.admin.events import parse_event
from serai.store.redis import keys
from serai.store.redis.connection import Store

MAX_SEARCHED = 10_000


class EventSearch:
    """Reads the log once, on first use, and parses only what is asked for."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._texts: list[str] | None = None

    def logged(self, event_type: str) -> list[Event]:
        """Oldest first."""
        if self._texts is None:
            entries = self._store.call("XREVRANGE", keys.EVENTS, "+", "-", "COUNT", MAX_SEARCHED)
            self._texts = [fields[1] for _, fields in reversed(entries)]
        found = (parse_event(text) for text in self._texts if f'"{event_type}"' in text)
        return [each for each in found if each.type == event_type]
