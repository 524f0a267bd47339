"""Pages of a list. A token names where the next page starts, so it stays good while the list changes."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import quote, unquote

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


D = TypeVar("D", bound=Timestamped)


class Page(NamedTuple):
    items: list[Any] | bytes
    """The items, or their JSON if that is encoded already."""
    next_token: str


def select_page(
    items: Iterable[T], key: Callable[[T], str], query: PagedQuery, record: FilteredAs[T]
) -> tuple[list[T], str]:
    """One page of the items that pass the filter, sorted by `key`, and the next page's token. Keys must be unique."""
    ordered = sorted(items, key=key)
    if start := unquote(query.next_token):
        if query.reverse:
            ordered = ordered[: bisect_right(ordered, start, key=key)]
        else:
            ordered = ordered[bisect_left(ordered, start, key=key) :]
    if query.reverse:
        ordered.reverse()
    size = min(query.per_page or len(ordered), len(ordered))
    if wanted := query.new_filter():
        ordered = list(islice((item for item in ordered if wanted.matches(record(item, wanted))), size + 1))
    # The token travels in a header, and a job's ID may hold any character.
    return ordered[:size], quote(key(ordered[size]), safe="") if len(ordered) > size else ""


def page(
    items: Iterable[T],
    key: Callable[[T], str],
    query: PagedQuery,
    shape: Callable[[T], Any],
    record: FilteredAs[T] | None = None,
) -> Page:
    """One page of the items' shapes. The filter reads an item's `record`, or else its shape."""
    shown, token = select_page(items, key, query, record or (lambda item, _: shape(item)))
    return Page([shape(item) for item in shown], token)


def page_by_age(
    items: Iterable[D], query: ListQuery, shape: Callable[[D], Any], record: FilteredAs[D] | None = None
) -> Page:
    """One page of the items: oldest first or, if the query has a prefix, by ID."""
    if query.prefix:
        named = (item for item in items if item.id.startswith(query.prefix))
        return page(named, lambda item: item.id, query, shape, record)
    return page(items, lambda item: f"{item.created_at:017.6f}.{item.id}", query, shape, record)
