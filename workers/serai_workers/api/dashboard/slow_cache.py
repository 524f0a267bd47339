"""A cache of results that take the scheduler seconds. They are computed one at a time, and shared by all open pages."""

import asyncio
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

MAX_CACHED = 512
COOLDOWN_FACTOR = 20
"""While the store keeps changing, a result is reused for this many times as long as it took to compute."""
MAX_COOLDOWN_S = 60


class _CachedResult(NamedTuple, Generic[T]):
    value: T
    fingerprint: Hashable
    store_index: int
    fresh_until: float


class SlowResultCache(Generic[T]):
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._results: dict[Hashable, _CachedResult[T]] = {}
        # Requests wait in its queue, and so hold none of the threads that the rest of the API needs.
        self._thread = ThreadPoolExecutor(1)

    async def get(self, name: Hashable, fingerprint: Hashable, index: int, work: Callable[[], T]) -> T:
        """The cached result, or else `work()`.

        A new `fingerprint` outdates it at once, and a new store `index` only after its cooldown.
        """

        def cached() -> _CachedResult[T] | None:
            found = self._results.get(name)
            if found is None or found.fingerprint != fingerprint:
                return None
            return found if found.store_index == index or self._clock() < found.fresh_until else None

        def compute() -> _CachedResult[T]:
            # Another page may have asked the same while this one waited its turn.
            if found := cached():
                return found
            started = self._clock()
            value, ended = work(), self._clock()
            result = _CachedResult(
                value, fingerprint, index, ended + min((ended - started) * COOLDOWN_FACTOR, MAX_COOLDOWN_S)
            )
            self._results.pop(name, None)
            self._results[name] = result
            if len(self._results) > MAX_CACHED:
                del self._results[next(iter(self._results))]
            return result

        if ready := cached():
            return ready.value
        return (await asyncio.wrap_future(self._thread.submit(copy_context().run, compute))).value
