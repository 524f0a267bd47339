"""Filtering, paging and sending a view's data."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from fastapi import Response
from pydantic_core import to_json

from serai.model import figures
from serai.model.allocation import Allocation
from serai.model.event import Event

T = TypeVar("T")
Json = dict[str, Any]

PAGE_SIZE = 50


def reply(**fields: object) -> Response:
    """The fields as a JSON response. FastAPI's own encoder would take longer than the route itself."""
    return Response(to_json(fields), media_type="application/json")


def figure(value: float, text: Callable[[Any], str]) -> Json:
    """A value to sort and draw by, with the text to show. `text` is one of `serai.model.figures`."""
    return {"value": value, "text": text(value)}


def allocated(used: Sequence[int], usable: Sequence[int]) -> list[Json]:
    return [share._asdict() for share in figures.allocated(used, usable)]


def ordered(items: Sequence[T], sort: str, orders: Mapping[str, Callable[[T], Any]], default: str) -> list[T]:
    """The items in the order that `sort` names, or the reverse of it if that starts with a minus sign."""
    return sorted(items, key=orders.get(sort.removeprefix("-"), orders[default]), reverse=sort.startswith("-"))


def paged(items: Sequence[T], page: int, row: Callable[[T], object], size: int = PAGE_SIZE) -> Json:
    """One page of rows. A page past the end gives the last one, since a list may shrink while it is shown."""
    page = max(1, min(page, math.ceil(len(items) / size)))
    rows = [row(item) for item in items[(page - 1) * size : page * size]]
    return {"rows": rows, "page": page, "size": size, "total": len(items)}


def matching(query: str, items: Sequence[T], text: Callable[[T], str]) -> Sequence[T]:
    """The items whose text holds every word of the query, in any case."""
    words = query.casefold().split()
    return [item for item in items if all(map(text(item).casefold().__contains__, words))] if words else items


@lru_cache(maxsize=2**15)
def natural_key(name: str) -> str:
    """A key that sorts web-2 before web-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


def event_row(event: Event) -> Json:
    brief = {key: value for key, value in event.data.items() if not isinstance(value, list | dict)}
    return event.model_dump(exclude={"data"}) | {"data": brief}


_ALLOCATION_ORDERS: dict[str, Callable[[Allocation], Any]] = {
    "": lambda each: 0,
    "job": lambda each: natural_key(each.job_key),
    "node": lambda each: natural_key(each.node),
    "status": lambda each: each.client_status,
    "version": lambda each: -each.job_version,
    "cpu": lambda each: -each.claim.cpu_mhz,
    "memory": lambda each: -each.claim.memory_mb,
    "created": lambda each: -each.created_at,
}


def allocation_page(allocations: Sequence[Allocation], page: int, sort: str = "") -> Json:
    """One page of allocations. Unless `sort` names an order, the live ones first, then the others, newest first."""
    live = sorted((each for each in allocations if each.live), key=lambda each: (each.job_key, each.group, each.index))
    every = live + [each for each in reversed(allocations) if not each.live]
    return paged(ordered(every, sort, _ALLOCATION_ORDERS, ""), page, _allocation_row, 25)


def _allocation_row(allocation: Allocation) -> Json:
    events = [event for task in allocation.state.tasks.values() for event in task.events]
    latest = max(events, key=lambda event: event.time, default=None)
    description = allocation.desired_description or allocation.state.description
    exits = [
        event for task in allocation.state.tasks.values() if task.failed for event in task.events if event.exit_code
    ]
    if exits:
        # How it failed says more than that it was stopped afterwards.
        description, latest = "", max(exits, key=lambda event: event.time)
    stopped = allocation.desired_status != "run" and allocation.client_status in ("pending", "running")
    return {
        "id": allocation.id,
        "job": allocation.job_key,
        "name": f"{allocation.group}[{allocation.index}]",
        "version": allocation.job_version,
        "node": allocation.node,
        "node_id": allocation.node_id,
        "status": ("evicted" if allocation.preempted_by else "stopped") if stopped else allocation.client_status,
        "healthy": allocation.healthy if allocation.live else None,
        "canary": allocation.canary,
        "cpu": figure(allocation.claim.cpu_mhz, figures.hertz),
        "memory": figure(allocation.claim.memory_mb, figures.size_mb),
        "created_at": allocation.created_at,
        "note": description or (": ".join(filter(None, (latest.type, latest.message))) if latest else ""),
    }
