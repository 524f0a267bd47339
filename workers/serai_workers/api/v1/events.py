"""The event stream."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Annotated

import fastapi
from fastapi.responses import StreamingResponse
from pydantic import Field, field_validator
from pydantic_core import to_json

from serai.cluster.cached import CachedOperations
from serai.model.problem import PermissionDeniedError, UnavailableError
from serai.model.record import job_key
from serai.security.rules import READ_SOMETHING
from serai_workers.api import shapes
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.blocking import MAX_COOLDOWN_S
from serai_workers.api.http.queries import Index, Query
from serai_workers.api.http.routes import Routes
from serai_workers.api.http.rules import needs
from serai_workers.api.shapes.common import Json
from serai_workers.api.shapes.events import Subject, event, matches, subjects, subscription
from serai_workers.api.v1.job_versions import JobVersions

HEARTBEAT_S = 10
ENTRIES_PER_READ = 50
"""Kept small, because one entry can name 500 allocations."""

routes = Routes("Events")


class StreamQuery(Query):
    index: Index = Field(0, description="Start at this index, or at the next that is kept. Left out, with what is new.")
    topic: list[str] = Field([], description="`Topic:Key`, `Topic` or `*`; it may be repeated.")

    @field_validator("topic")
    @classmethod
    def _check_topics(cls, filters: list[str]) -> list[str]:
        subscription(filters)
        return filters


@routes.router.get("/event/stream", dependencies=needs(READ_SOMETHING))
async def stream_events(
    backend: BackendDep, request: fastapi.Request, query: Annotated[StreamQuery, fastapi.Query()]
) -> StreamingResponse:
    """One JSON object a line, and `{}` after 10 s of silence. It has only what the token may read, and ends with it."""
    current = await backend.reader.in_thread(backend.cluster.index)
    after = min(query.index - 1, current) if query.index else current
    return StreamingResponse(_lines(backend, request, after, query), media_type="application/json")


async def _lines(backend: Backend, request: fastapi.Request, index: int, query: StreamQuery) -> AsyncIterator[bytes]:
    read = partial(_next_lines, subscription(query.topic), query.namespace or "default")
    heartbeat_at = 0.0
    # An outage ends the stream. Its reader comes back with the last index that it saw.
    with suppress(UnavailableError, PermissionDeniedError):
        while not backend.cluster.watch.closed:
            backend, started = await backend.refreshed(request), time.monotonic()
            index, lines = await backend.reader.in_thread(partial(read, backend.cluster, index))
            took_s = time.monotonic() - started
            if lines or time.monotonic() >= heartbeat_at:
                yield lines or b"{}\n"
                heartbeat_at = time.monotonic() + HEARTBEAT_S
            # Pausing for as long as the read took has many streams read in larger batches, and leaves threads free.
            await asyncio.sleep(min(took_s, MAX_COOLDOWN_S))
            await backend.cluster.watch.wait_for_change(index, heartbeat_at - time.monotonic())


def _next_lines(
    wanted: Mapping[str, set[str]], namespace: str, cluster: CachedOperations, index: int
) -> tuple[int, bytes]:
    entries, cursor, _ = cluster.events_after(index, ENTRIES_PER_READ)
    if not entries:
        return cursor, b""
    visible = (entry for entry in entries if not entry.namespace or namespace in ("*", entry.namespace))
    about = [subject for entry in visible for subject in subjects(entry) if subject.topic in wanted]
    found = (each for each in map(event, about, _records(cluster, about)) if matches(each, wanted))
    batches = groupby(found, key=lambda each: each["Index"])
    return cursor, b"".join(to_json({"Index": at, "Events": list(batch)}) + b"\n" for at, batch in batches)


def _records(cluster: CachedOperations, about: Sequence[Subject]) -> list[Json | None]:
    """Each subject's record as it is now. A job is the version that is named, and a service the log's own copy."""

    def ids(topic: str) -> set[str]:
        return {subject.key for subject in about if subject.topic == topic}

    found = cluster.records(ids("Allocation"), ids("Evaluation"), ids("Deployment"), ids("Node"), ids("NodePool"))
    versions = JobVersions(cluster)
    by_topic = {
        "Allocation": {
            name: shapes.allocations.allocation(each, versions.group(each)) for name, each in found.allocations.items()
        },
        "Evaluation": {name: shapes.evaluations.evaluation(each) for name, each in found.evaluations.items()},
        "Deployment": {name: shapes.deployments.deployment(each) for name, each in found.deployments.items()},
        "Node": {name: shapes.nodes.node(each) for name, each in found.nodes.items()},
        "NodePool": {name: shapes.nodes.pool(each) for name, each in found.pools.items()},
    }

    def record(subject: Subject) -> Json | None:
        if subject.topic == "Job":
            return versions.job(job_key(subject.entry.namespace, subject.key), subject.entry.data.get("version", -1))
        if subject.topic == "Service":
            return shapes.services.logged_registration(subject.entry)
        return by_topic[subject.topic].get(subject.key)

    return list(map(record, about))
