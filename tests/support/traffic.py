"""How much is read from a fakeredis, as a measure of cost that does not depend on the machine."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from serai.store.redis.connection import Store


@dataclass
class Traffic:
    round_trips: int = 0
    values: int = 0


def _size(reply):
    return sum(map(_size, reply)) if isinstance(reply, list | tuple) else 1


@contextmanager
def measured():
    """Counts the calls of every store, and the values in their replies."""
    traffic = Traffic()

    def counting(method):
        def counted(*arguments, **options):
            reply = method(*arguments, **options)
            traffic.round_trips += 1
            traffic.values += _size(reply)
            return reply

        return counted

    with patch.multiple(Store, **{name: counting(getattr(Store, name)) for name in ("call", "batch", "script")}):
        yield traffic
