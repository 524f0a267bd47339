"""Pages of a list. A token names where the next page starts, so it stays good while the list changes."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import quote, unquote

from serai.cluster.paged import Span, age_key
from serai_workers.api.filters.matching import Filter
from serai_workers.api.http.queries import ListQuery, PagedQuery

T = TypeVar("T")

FilteredAs = Callable[[T, Filter], dict[str, Any]]
"""Gives the JSON that the filter is to read of an item."""


class Timestamped(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def created_at(self) -> float: ...


class Page(NamedTuple):
    items: list[Any] | bytes
    """The items, or their JSON if that is encoded already."""
    next_token: str


def span_of(query: PagedQuery, prefix: str = "") -> Span:
    """Where the page starts. One more than it shows is read, for the next page's token."""
    return Span(prefix, unquote(query.next_token), query.reverse, query.per_page and query.per_page + 1)


def from_start(ordered: Sequence[T], key: Callable[[T], str], span: Span) -> Iterator[T]:
    """The sorted items from the span's start on, in its direction."""
    if span.reverse:
        end = bisect_right(ordered, span.start, key=key) if span.start else len(ordered)
        return map(ordered.__getitem__, reversed(range(end)))
    return map(ordered.__getitem__, range(bisect_left(ordered, span.start, key=key), len(ordered)))


def take_page(
    items: Iterable[T], key: Callable[[T], str], query: PagedQuery, record: FilteredAs[T]
) -> tuple[list[T], str]:
    """The first page of those that pass the filter, and the next page's token. `items` begin where the page does."""
    wanted = query.new_filter()
    passing = (item for item in items if wanted.matches(record(item, wanted))) if wanted else iter(items)
    shown = list(islice(passing, min(query.per_page, sys.maxsize) or None))
    # The token travels in a header, and a job's ID may hold any character.
    return shown, next((quote(key(item), safe="") for item in passing), "")


def page_in_order(
    items: Iterable[T],
    key: Callable[[T], str],
    query: PagedQuery,
    shape: Callable[[T], Any],
    record: FilteredAs[T] | None = None,
) -> Page:
    """The shapes of `take_page`. The filter reads an item's `record`, or else its shape."""
    shown, token = take_page(items, key, query, record or (lambda item, _: shape(item)))
    return Page([shape(item) for item in shown], token)


def page(
    items: Iterable[T],
    key: Callable[[T], str],
    query: PagedQuery,
    shape: Callable[[T], Any],
    record: FilteredAs[T] | None = None,
) -> Page:
    """As `page_in_order`, for a whole list in any order. Keys must be unique."""
    return page_in_order(from_start(sorted(items, key=key), key, span_of(query)), key, query, shape, record)


def age_or_id(query: ListQuery) -> Callable[[Timestamped], str]:
    """The key of a list that is oldest first or, if the query has a prefix, by ID."""
    return (lambda item: item.id) if query.prefix else lambda item: age_key(item.created_at, item.id)
