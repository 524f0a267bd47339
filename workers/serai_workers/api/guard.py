"""What every request passes before any route sees it."""

import asyncio

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serai_workers.api.access import Tokens, refusal
from serai_workers.api.errors import StatusError, plain

LARGEST_BODY_BYTES = 5 * 2**20
"""The largest job file, and room for its quoting."""
BODY_PATIENCE_S = 30

# A route that serves a page sets a Content-Security-Policy of its own.
DEFAULT_HEADERS = {
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in DEFAULT_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        try:
            if reason := refusal(scope["method"], scope["path"], headers, self._tokens):
                raise StatusError(403, f"Permission denied: {reason}.")
            unread = [await _whole_body(headers, receive)]
        except StatusError as error:
            return await plain(error.status, str(error))(scope, receive, send_with_headers)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        # Every body is JSON, though the nomad CLI names no type and `curl -d` calls it a form.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        return await self._app(scope, replay, send_with_headers)


async def _whole_body(headers: Headers, receive: Receive) -> Message:
    too_large = StatusError(413, f"The request's body is over the limit of {LARGEST_BODY_BYTES >> 20} MiB.")
    if int(headers.get("content-length", 0)) > LARGEST_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_PATIENCE_S):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > LARGEST_BODY_BYTES:
                    raise too_large
                if not message.get("more_body"):
                    return {"type": "http.request", "body": bytes(body)}
    except TimeoutError:
        raise StatusError(408, f"The request's body did not arrive within {BODY_PATIENCE_S} s.") from None
    raise StatusError(400, "The connection closed before the request's body ended.")
