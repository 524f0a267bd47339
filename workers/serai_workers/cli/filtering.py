"""`-filter`, on the commands that list records."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from serai_workers.cli.flags import option

T = TypeVar("T")

filter_option = option(
    "filter",
    "expression",
    default="",
    metavar="EXPRESSION",
    help="List only those that match. It reads the fields of the HTTP API, as in Nomad.",
)


def passing(expression: str, items: Iterable[T], record: Callable[[T], Any] = lambda item: item) -> list[T]:
    """The items whose stored record matches the expression. An empty one lets all pass."""
    if not expression:
        return list(items)
    # The API's shapes are slow to import, and most commands have no filter.
    from serai_workers.api.filters import matching, records

    wanted = matching.Filter(expression)
    return [item for item in items if wanted.matches(records.of(record(item), wanted))]
