"""The files in an allocation's folder, fetched from its runner through Redis."""

import base64
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Annotated, Any, Literal

import fastapi
from anyio import to_thread
from fastapi.responses import Response, StreamingResponse
from pydantic import Field
from pydantic_core import to_json

from serai.client.file_reading import Stretch, read_file
from serai.cluster.task_files import READ_FILES
from serai.model.problem import NotFoundError
from serai.model.task_files import FileEntry
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.blocking import encode
from serai_workers.api.http.queries import Index, Query
from serai_workers.api.http.routes import Routes
from serai_workers.api.http.rules import needs
from serai_workers.api.shapes.common import Json, timestamp
from serai_workers.api.v1.logs import from_runner

routes = Routes("Allocations")
_get = partial(routes.router.get, dependencies=needs(READ_FILES))


class PathQuery(Query):
    path: str = Field("/", description="From the allocation's folder.")
    stale: bool = Field(False, description="Allow an old result. serai's is always current.")


class ReadAtQuery(PathQuery):
    offset: Index = 0
    limit: int = Field(0, lt=2**63, description="The most bytes to read; 0 or less for all.")


class StreamQuery(PathQuery):
    follow: bool = Field(True, description="Go on until the allocation's tasks have ended.")
    origin: Literal["start", "end"] = "start"
    offset: Index = Field(0, description="Bytes from the origin.")


def _shape(entry: FileEntry) -> Json:
    shape = {"Name": entry.name, "IsDir": entry.is_dir, "Size": entry.size_bytes, "FileMode": entry.mode}
    kind = {"ContentType": entry.content_type} if entry.content_type else {}
    return shape | {"ModTime": timestamp(entry.modified_at)} | kind


async def _json(backend: Backend, query: Query, read: Callable[[], Any]) -> Response:
    body = await to_thread.run_sync(lambda: encode(read(), query.pretty), limiter=backend.runner_threads)
    return Response(body, media_type="application/json")


async def _open(backend: Backend, alloc_id: str, path: str, **where: Any) -> Iterator[Stretch]:
    read = partial(read_file, backend.cluster, alloc_id, path, **where)
    return await to_thread.run_sync(read, limiter=backend.runner_threads)


@_get("/client/fs/ls/{alloc_id}")
async def list_files(backend: BackendDep, alloc_id: str, query: Annotated[PathQuery, fastapi.Query()]) -> Response:
    """A task's `secrets/` and `private/` are left out."""
    return await _json(backend, query, lambda: list(map(_shape, backend.cluster.list_files(alloc_id, query.path))))


@_get("/client/fs/stat/{alloc_id}")
async def stat_file(backend: BackendDep, alloc_id: str, query: Annotated[PathQuery, fastapi.Query()]) -> Response:
    return await _json(backend, query, lambda: _shape(backend.cluster.stat_file(alloc_id, query.path)))


@_get("/client/fs/cat/{alloc_id}")
async def read_whole_file(
    backend: BackendDep, request: fastapi.Request, alloc_id: str, query: Annotated[PathQuery, fastapi.Query()]
) -> Response:
    return _plain(backend, request, await _open(backend, alloc_id, query.path))


@_get("/client/fs/readat/{alloc_id}")
async def read_file_at(
    backend: BackendDep, request: fastapi.Request, alloc_id: str, query: Annotated[ReadAtQuery, fastapi.Query()]
) -> Response:
    stretches = await _open(backend, alloc_id, query.path, offset=query.offset, limit=max(0, query.limit) or None)
    return _plain(backend, request, stretches)


def _plain(backend: Backend, request: fastapi.Request, stretches: Iterator[Stretch]) -> Response:
    """Always as text, so that a browser runs nothing that a task wrote."""
    data = (stretch.data for stretch in stretches)
    return StreamingResponse(from_runner(backend, request, data, follow=False), media_type="text/plain")


@_get("/client/fs/stream/{alloc_id}")
async def stream_file(
    backend: BackendDep, request: fastapi.Request, alloc_id: str, query: Annotated[StreamQuery, fastapi.Query()]
) -> Response:
    from_end = query.origin == "end"
    offset, last_lines = -query.offset if from_end else query.offset, 0 if from_end and not query.offset else None
    stretches = await _open(backend, alloc_id, query.path, offset=offset, last_lines=last_lines, follow=query.follow)

    async def frames() -> AsyncIterator[bytes]:
        try:
            async for data, end, truncated in from_runner(backend, request, stretches, follow=query.follow):
                if truncated:
                    yield to_json({"File": query.path, "FileEvent": "file truncated"})
                elif data:
                    yield to_json({"Data": base64.b64encode(data).decode(), "File": query.path, "Offset": end})
                elif query.follow:
                    yield b"{}"
        except NotFoundError:
            yield to_json({"File": query.path, "FileEvent": "file deleted"})

    return StreamingResponse(frames(), media_type="application/json")
