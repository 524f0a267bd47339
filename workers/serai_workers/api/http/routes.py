"""Turns plain functions into routes under /v1/ that behave as Nomad's do.

Each route has a rule. A function declares what it needs: the path's parameters, `query`, `body`,
`client: ClientDep` and `backend: BackendDep`. It runs in a thread, and returns what is to be sent as JSON.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, TypeVar, get_origin

import fastapi
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import APIKeyHeader
from starlette.convertors import PathConvertor, register_url_convertor

from serai.client import Client
from serai.security.rules import Rule
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.blocking import ReadRequest, encode
from serai_workers.api.http.queries import FilterQuery, Query, ReadQuery
from serai_workers.api.http.rules import needs

F = TypeVar("F", bound=Callable[..., Any])
Call = Callable[[Backend], Any]
Handler = Callable[[Request, Backend, Any, Call], Awaitable[Response]]

_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    code: {"description": meaning, "content": {"text/plain": {"schema": {"type": "string"}}}}
    for code, meaning in (("4XX", "Refused, with the cause."), (503, "Redis or a worker is away. Try again."))
}
# The guard checks the token. This only gives the OpenAPI page its field for one.
_TOKEN = APIKeyHeader(name="X-Nomad-Token", scheme_name="Token", auto_error=False)


ClientDep = Client
"""The caller's client, in the namespace that the request names."""


class _AnyPath(PathConvertor):
    """Has `{x:path}` also take line ends, so that such a name gets its route's own refusal."""

    regex = "(?s:.*)"


register_url_convertor("path", _AnyPath())


class Routes:
    def __init__(self, tag: str) -> None:
        self.router = APIRouter(prefix="/v1", tags=[tag], dependencies=[Depends(_TOKEN)], responses=_ERROR_RESPONSES)

    def read(self, path: str, rule: Rule) -> Callable[[F], F]:
        """Registers a GET route, with blocking queries. The function may return a Page.

        One that returns `list[...]` takes `filter`, which is applied to its items. If it declares a query, that must be
        a FilterQuery.
        """

        def add(function: F) -> F:
            if get_origin(inspect.signature(function).return_annotation) is list:
                return self._add(path, rule, ("GET",), FilterQuery, _serve_list, function)
            return self._add(path, rule, ("GET",), ReadQuery, _serve_read, function)

        return add

    def write(self, path: str, rule: Rule) -> Callable[[F], F]:
        """Registers a route for POST and PUT, which Nomad treats alike. The function may return a Response."""
        return partial(self._add, path, rule, ("POST", "PUT"), Query, _serve_write)

    def write_job(self, path: str, rule: Rule) -> Callable[[F], F]:
        """As `write`, for a request that carries a job, which can take seconds to read."""
        return partial(self._add, path, rule, ("POST", "PUT"), Query, _serve_job)

    def delete(self, path: str, rule: Rule) -> Callable[[F], F]:
        return partial(self._add, path, rule, ("DELETE",), Query, _serve_write)

    def _add(
        self, path: str, rule: Rule, methods: tuple[str, ...], default_query: type[Query], handler: Handler, function: F
    ) -> F:
        declared = inspect.signature(function).parameters
        keyword = inspect.Parameter.KEYWORD_ONLY
        query = Annotated[declared["query"].annotation if "query" in declared else default_query, fastapi.Query()]  # type: ignore[valid-type]
        needed = {name: parameter.replace(kind=keyword) for name, parameter in declared.items() if name != "client"} | {
            "backend": inspect.Parameter("backend", keyword, annotation=BackendDep),
            "request": inspect.Parameter("request", keyword, annotation=Request),
            "query": inspect.Parameter("query", keyword, annotation=query),
        }

        async def endpoint(**given: Any) -> Response:
            def call(backend: Backend) -> Any:
                bound = {
                    "backend": backend,
                    "client": backend.client.in_namespace(given["query"].namespace or "default"),
                }
                return function(**{name: bound[name] if name in bound else given[name] for name in declared})

            return await handler(given["request"], given["backend"], given["query"], call)

        vars(endpoint)["__signature__"] = inspect.Signature(list(needed.values()))
        for method in methods:
            self.router.add_api_route(
                path,
                endpoint,
                methods=[method],
                name=function.__name__,
                dependencies=needs(rule),
                description=inspect.getdoc(function),
                include_in_schema=method == methods[0],
            )
        return function


async def _serve_list(request: Request, backend: Backend, query: FilterQuery, read: Call) -> Response:
    def read_filtered(rights_of: Backend) -> Any:
        wanted, items = query.new_filter(), read(rights_of)
        return list(filter(wanted.matches, items)) if wanted else items

    return await _serve_read(request, backend, query, read_filtered)


async def _serve_read(request: Request, backend: Backend, query: ReadQuery, read: Call) -> Response:
    reader = backend.reader
    asked = (request.headers.get("host"), request.scope["path"], query.model_dump(exclude={"index", "wait", "stale"}))

    def read_with(rights_of: Backend) -> ReadRequest:
        return ReadRequest(repr((rights_of.caller.key, *asked)), partial(read, rights_of), query.pretty)

    if query.index:
        disconnected = asyncio.create_task(_wait_for_disconnect(request))
        try:
            result = await reader.read_after_change(read_with(backend), query.index, query.wait_s, disconnected)
        finally:
            disconnected.cancel()
        if (now := await backend.refreshed(request)).caller.key != backend.caller.key:
            result = await reader.read_now(read_with(now))
    else:
        result = await reader.read_now(read_with(backend))
    headers = {"X-Nomad-Index": str(result.index), "X-Nomad-KnownLeader": "true", "X-Nomad-LastContact": "0"}
    if result.next_token:
        headers["X-Nomad-NextToken"] = result.next_token
    status, kind = (200, "application/json") if result.found else (404, "text/plain")
    return Response(result.body, status, headers, kind)


async def _wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _serve_job(request: Request, backend: Backend, query: Query, write: Call) -> Response:
    return await _serve_write(request, backend, query, write, backend.job_threads)


async def _serve_write(
    request: Request, backend: Backend, query: Query, write: Call, threads: CapacityLimiter | None = None
) -> Response:
    def write_and_encode() -> Response:
        if isinstance(reply := write(backend), Response):
            return reply
        headers = {"X-Nomad-Index": str(reply["Index"])} if "Index" in reply else None
        return Response(encode(reply, query.pretty), headers=headers, media_type="application/json")

    return await to_thread.run_sync(write_and_encode, limiter=threads)
