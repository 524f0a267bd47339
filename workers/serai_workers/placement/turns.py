"""The order in which jobs are planned: highest priority, then the owner served longest ago, then longest blocked."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Generic, NamedTuple, Protocol, TypeVar

# An owner that is forgotten counts as never served.
MAX_OWNERS = 10_000


class Test(Protocol):
    def may_fit(self) -> bool: ...


T = TypeVar("T", bound=Test)


class Place(NamedTuple):
    since: float
    job: str


class Line(NamedTuple, Generic[T]):
    """Jobs of one owner and priority, in order. They are planned for as long as `test` holds, or all without one."""

    priority: int
    owner: str
    places: Sequence[Place]
    test: T | None


class Service:
    """When this worker last placed something for each owner."""

    def __init__(self) -> None:
        self._last: dict[str, int] = {}
        self._clock = count(1)

    def last(self, owner: str) -> int:
        return self._last.get(owner, 0)

    def record(self, owner: str) -> None:
        self._last.pop(owner, None)
        self._last[owner] = next(self._clock)
        if len(self._last) > MAX_OWNERS:
            del self._last[next(iter(self._last))]


class _Head(NamedTuple):
    """The next job of a line, in the order in which they sort."""

    rank: int
    served: int
    since: float
    line: int
    position: int


class Turns(Generic[T]):
    """Merges lines. It looks at no more of a line than it yields, and `service` may change between two turns."""

    def __init__(self, lines: Iterable[Line[T]], service: Service) -> None:
        self._lines, self._service = list(lines), service
        self._heads = [self._head(number, 0) for number in range(len(self._lines))]
        heapq.heapify(self._heads)

    def __iter__(self) -> Iterator[tuple[str, Line[T]]]:
        while self._heads:
            head = heapq.heappop(self._heads)
            line = self._lines[head.line]
            if head.served != self._service.last(line.owner):
                heapq.heappush(self._heads, self._head(head.line, head.position))
            elif line.test is None or line.test.may_fit():
                if head.position + 1 < len(line.places):
                    heapq.heappush(self._heads, self._head(head.line, head.position + 1))
                yield line.places[head.position].job, line

    def likely_next(self, most: int) -> list[str]:
        """Up to that many of the tested jobs whose turn may come soon."""
        heads = ((self._lines[head.line], head.position) for head in heapq.nsmallest(most, self._heads))
        fitting = [(line, start) for line, start in heads if line.test is not None and line.test.may_fit()]
        share = most // max(len(fitting), 1)
        return [place.job for line, start in fitting for place in line.places[start : start + share]]

    def _head(self, number: int, position: int) -> _Head:
        line = self._lines[number]
        return _Head(-line.priority, self._service.last(line.owner), line.places[position].since, number, position)
