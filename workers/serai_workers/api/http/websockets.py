"""The guard of WebSockets, which a page of any origin can open, and to which a browser can add no token."""

import asyncio
import json
import re
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serai.model.problem import SeraiError
from serai.security.actor import acting_as
from serai_workers.api.http.access import Authenticator, check_origin
from serai_workers.api.http.errors import status_of, text_response

PATHS = re.compile(r"/v1/(client/allocation/[^/]+/exec|job/.+/action)")
"""Any other request to upgrade is served as plain HTTP."""
MAX_MESSAGE_BYTES = 2**20
HANDSHAKE_TIMEOUT_S = 10
REFUSED = 1008
_MAX_HANDSHAKE_BYTES = 16 << 10


async def guard_websocket(
    app: ASGIApp, authenticator: Authenticator, scope: Scope, receive: Receive, send: Send
) -> None:
    try:
        check_origin(Headers(scope=scope))
        if QueryParams(scope["query_string"]).get("ws_handshake", "").lower() in ("true", "1"):
            await receive()
            await send({"type": "websocket.accept"})
            early = _AcceptedEarly(receive, send)
            receive, send = early.receive, early.send
            if token := await early.token():
                MutableHeaders(scope=scope)["x-nomad-token"] = token
        caller = await authenticator.caller_of(scope)
    except SeraiError as error:
        return await text_response(status_of(error), str(error))(scope, receive, send)
    scope["state"] = {**scope.get("state", {}), "caller": caller}
    with acting_as(caller.name):
        return await app(scope, receive, send)


class _AcceptedEarly:
    """A socket that was accepted to hear its token, shown to the routes as one that is yet to be."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send, self._is_new = receive, send, True

    async def token(self) -> str:
        """From the first message, as Nomad defines it."""
        with suppress(TimeoutError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
            message = await asyncio.wait_for(self._receive(), HANDSHAKE_TIMEOUT_S)
            first = json.loads((message.get("text") or message["bytes"])[:_MAX_HANDSHAKE_BYTES])
            token: str = first.get("auth_token") or ""
            if first["version"] == 1 and token.isascii():
                return token
        raise SeraiError('With ws_handshake, the first message is {"version": 1, "auth_token": "..."}.')

    async def receive(self) -> Message:
        is_new, self._is_new = self._is_new, False
        return {"type": "websocket.connect"} if is_new else await self._receive()

    async def send(self, message: Message) -> None:
        if message["type"] == "websocket.http.response.body":
            await self._send({"type": "websocket.close", "code": REFUSED, "reason": message["body"].decode()})
        elif message["type"] not in ("websocket.accept", "websocket.http.response.start"):
            await self._send(message)
