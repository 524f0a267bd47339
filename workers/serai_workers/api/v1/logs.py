"""A task's output, fetched from its runner through Redis."""

import base64
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Annotated, Literal, TypeVar

import fastapi
from anyio import to_thread
from fastapi.responses import StreamingResponse
from pydantic import Field
from pydantic_core import to_json

from serai.model.problem import PermissionDeniedError
from serai.security.rules import in_some_namespace
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.queries import Index, Query
from serai_workers.api.http.routes import Routes
from serai_workers.api.http.rules import needs

T = TypeVar("T")

routes = Routes("Allocations")


class LogsQuery(Query):
    task: str = Field("", description="It may be left out where the group has one main task.")
    type: Literal["stdout", "stderr"] = "stdout"
    follow: bool = Field(False, description="Go on until the task has ended.")
    origin: Literal["start", "end"] = "start"
    offset: Index = Field(0, description="Bytes from the origin.")
    plain: bool = Field(False, description="Send the bytes as they are, and not as JSON frames.")


@routes.router.get("/client/fs/logs/{alloc_id}", dependencies=needs(in_some_namespace("read-logs", "read-fs")))
async def stream_logs(
    backend: BackendDep, request: fastapi.Request, alloc_id: str, query: Annotated[LogsQuery, fastapi.Query()]
) -> StreamingResponse:
    from_end = query.origin == "end"
    open_logs = partial(
        backend.client.logs,
        alloc_id,
        query.task,
        stderr=query.type == "stderr",
        follow=query.follow,
        offset=-query.offset if from_end else query.offset,
        last_lines=0 if from_end and not query.offset else None,
    )
    chunks = await to_thread.run_sync(open_logs, limiter=backend.runner_threads)
    kind = "text/plain" if query.plain else "application/json"
    return StreamingResponse(_frames(backend, request, chunks, query), media_type=kind)


async def _frames(
    backend: Backend, request: fastapi.Request, chunks: Iterator[bytes], query: LogsQuery
) -> AsyncIterator[bytes]:
    offset = query.offset if query.origin == "start" else 0
    async for chunk in from_runner(backend, request, chunks, follow=query.follow):
        offset += len(chunk)
        if query.plain:
            yield chunk
        elif chunk:
            name = f"alloc/logs/{query.task}.{query.type}.0"
            yield to_json({"Data": base64.b64encode(chunk).decode(), "File": name, "Offset": offset})
        elif query.follow:
            yield b"{}"


async def from_runner(
    backend: Backend, request: fastapi.Request, pieces: Iterator[T], *, follow: bool
) -> AsyncIterator[T]:
    """Fetches each piece on a thread. Following ends when the worker stops, or the caller's rights change."""
    threads = backend.follower_threads if follow else backend.runner_threads
    while not (follow and backend.cluster.watch.closed):
        piece = await to_thread.run_sync(lambda: next(pieces, None), limiter=threads)
        if piece is None or (follow and not await _has_same_rights(backend, request)):
            return
        yield piece


async def _has_same_rights(backend: Backend, request: fastapi.Request) -> bool:
    try:
        return (await backend.refreshed(request)).caller.key == backend.caller.key
    except PermissionDeniedError:
        return False
