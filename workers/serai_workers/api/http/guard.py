"""The middleware that checks access and size limits before any route runs, and adds the security headers."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serai.jobspec.json_text import has_more_values
from serai.jobspec.limits import MAX_VALUES
from serai.model.problem import SeraiError
from serai.security.actor import acting_as
from serai.security.rights import Caller
from serai_workers.api.http.access import Authenticator
from serai_workers.api.http.errors import StatusError, status_of, text_response
from serai_workers.api.http.websockets import guard_websocket

MAX_BODY_BYTES = 5 * 2**20
"""Enough for the largest job file, with its JSON quoting."""
MAX_BODY_VALUES = MAX_VALUES + 1000
"""Enough for the largest job and the fields around it. It is limited because the body is parsed on the event loop."""
BODY_TIMEOUT_S = 30
MAX_PARAMETERS = 1000
"""Limited because FastAPI reads query parameters in quadratic time."""
MAX_PENDING_BYTES = 64 * 2**20
"""The limit on the bodies of all unanswered requests together. A small body is always accepted."""
SMALL_BODY_BYTES = 64 * 1024
_SEND_FILE = "http.response.pathsend"

BodyLimit = Callable[[str, Caller], int | None]
"""The limit in bytes for a path and its caller, or None for the usual one."""

# A route that serves a page sets a Content-Security-Policy of its own.
DEFAULT_HEADERS = {
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, authenticator: Authenticator, body_limit: BodyLimit) -> None:
        self._app, self._authenticator, self._body_limit = app, authenticator, body_limit
        self._pending_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] == "websocket":
            return await guard_websocket(self._app, self._authenticator, scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in DEFAULT_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            elif message["type"] == _SEND_FILE:
                # Read whole, or a client that stalls would keep the file open as well as its socket.
                message = {"type": "http.response.body", "body": Path(message["path"]).read_bytes()}
            await send(message)

        headers = Headers(scope=scope)
        try:
            caller = await self._authenticator.caller_of(scope)
            if scope["query_string"].count(b"&") >= MAX_PARAMETERS:
                raise StatusError(400, f"The URL is over the limit of {MAX_PARAMETERS:,} parameters.")
            body = await _read_body(headers, receive, self._body_limit(scope["path"], caller) or MAX_BODY_BYTES)
            if (
                len(body) > SMALL_BODY_BYTES
                and self._pending_bytes + min(len(body), MAX_BODY_BYTES) > MAX_PENDING_BYTES
            ):
                raise StatusError(429, "Too many large requests are waiting for their answer. Try again.")
            # A snapshot is gzipped, and is not parsed here.
            if not body.startswith(b"\x1f\x8b") and has_more_values(_as_utf8(body), MAX_BODY_VALUES):
                raise StatusError(413, f"The request's body is over the limit of {MAX_BODY_VALUES:,} values.")
        except SeraiError as error:
            return await text_response(status_of(error), str(error))(scope, receive, send_with_headers)

        scope["state"] = {**scope.get("state", {}), "caller": caller}
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        # Every body is JSON, though the nomad CLI names no type and `curl -d` calls it a form.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        # The only files are the pages' own, and a part of one would be streamed from the open file.
        del MutableHeaders(scope=scope)["range"]
        scope["extensions"] = {**scope.get("extensions", {}), _SEND_FILE: {}}
        self._pending_bytes += len(body)
        try:
            with acting_as(caller.name):
                return await self._app(scope, replay, send_with_headers)
        finally:
            self._pending_bytes -= len(body)


def _as_utf8(body: bytes) -> bytes:
    """The body in UTF-8, since Python's JSON parser takes UTF-16 and UTF-32 too."""
    encoding = json.detect_encoding(body)
    return body if encoding.startswith("utf-8") else body.decode(encoding, "replace").encode()


async def _read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    too_large = StatusError(413, f"The request's body is over the limit of {limit >> 20} MiB.")
    if int(headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > limit:
                    raise too_large
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise StatusError(408, f"The request's body did not arrive within {BODY_TIMEOUT_S} s.") from None
    raise StatusError(400, "The connection closed before the request's body ended.")
