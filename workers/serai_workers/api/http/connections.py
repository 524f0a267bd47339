"""Accepts connections, and closes those that stall and, when there are too many, some that wait.

uvicorn alone waits for ever for a request's head and for a reply to be read, and accepts until it has no file left.
"""

import asyncio
import resource
import socket
import struct
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from http import HTTPStatus
from operator import attrgetter
from typing import Any, Literal

import h11
import structlog
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.wsproto_impl import WSProtocol
from uvicorn.server import ServerState

from serai.node_api.wire import KEEP_ALIVE_S, WATCH_PATH
from serai_workers.api.http import websockets
from serai_workers.api.http.guard import BODY_TIMEOUT_S

HEAD_TIMEOUT_S = 10
READ_TIMEOUT_S = 60
MAX_CONNECTIONS = 20_000
FILES_FOR_REDIS = 192
"""File descriptors to set aside, since each thread may hold a connection to Redis."""
WAITERS_SHARE = 0.75
"""The share of the connections that blocking queries and streams may keep when others need one."""
MAX_BUFFERED_BYTES = 256 * 2**20
"""The limit on unfinished bodies and unread replies together."""

_CHECK_INTERVAL_S = 0.5
_GRACE_S = 0.1
"""Time enough for a client that means to send a request, or to read its reply."""
_BYTES_PER_READ = 32 * 1024
"""Kept small, because h11 is slow on a body of tiny chunks, and nobody else is served meanwhile."""
_OPENED_AT_ONCE = 32
"""Few, so that the handshakes of a fleet that reconnects leave time for those who are already connected."""
_WARN_INTERVAL_S = 60
_RESET = struct.pack("ii", 1, 0)

Phase = Literal["head", "body", "work", "waiter", "unread"]
"""What a connection waits for: the client's request, the worker, the store to change, or the client to read."""

_TIMEOUT_S: dict[Phase, float] = {"head": HEAD_TIMEOUT_S, "body": 2 * BODY_TIMEOUT_S, "unread": READ_TIMEOUT_S}

log = structlog.get_logger()


def max_connections() -> int:
    """How many connections this process can hold, once it has raised its open-file limit as far as it may."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + FILES_FOR_REDIS
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard >= 0 else wanted, hard))
        wanted = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return wanted - min(FILES_FOR_REDIS, wanted // 2)


class Connection(H11Protocol):
    """uvicorn's HTTP/1.1, with a record of how long its client has kept it waiting.

    After an upgrade it stays the socket's protocol and feeds the WebSocket's, so that TLS and the limits still apply.
    """

    _websocket: WSProtocol | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(self.wrap(transport))
        transport.max_size = _BYTES_PER_READ  # type: ignore[attr-defined]
        self.opened_at = self.idle_since = self.last_active_at = self._drained_at = time.monotonic()
        self._received = self._unsent = 0
        self.is_resting = False
        """A machine's, with nothing to send or receive. A timer ends that, so thousands of them need no checking."""

    def wrap(self, transport: asyncio.Transport) -> asyncio.Transport:
        """The transport that HTTP is spoken over, given the socket's."""
        return transport

    def data_received(self, data: bytes) -> None:
        self.last_active_at = time.monotonic()
        if self.is_resting:
            self.idle_since = self.last_active_at
        if self._websocket:
            self._websocket.data_received(data)
            return
        self._received += len(data)
        super().data_received(data)
        self.is_resting = self.phase == "waiter" and self.scope["path"] == WATCH_PATH

    def _should_upgrade(self) -> bool:
        return self._get_upgrade() == b"websocket" and bool(websockets.PATHS.fullmatch(self.scope["path"]))

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        with suppress(OSError, AttributeError):
            # Or a client whose machine has died would keep its command running for a quarter of an hour.
            raw = self.transport.get_extra_info("socket")
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, READ_TIMEOUT_S * 1000)
        state = ServerState()
        state.tasks = self.server_state.tasks
        self._websocket = WSProtocol(self.config, state, self.app_state)
        self._websocket.connection_made(self.transport)
        lines = [b"%b %b HTTP/1.1" % (event.method, event.target), *map(b": ".join, self.headers)]
        self._websocket.data_received(b"\r\n".join([*lines, b"", b""]))

    def connection_lost(self, exc: Exception | None) -> None:
        if self._websocket:
            self._websocket.connection_lost(exc)
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        if self._websocket:
            self._websocket.pause_writing()
        else:
            super().pause_writing()

    def resume_writing(self) -> None:
        if self._websocket:
            self._websocket.resume_writing()
        else:
            super().resume_writing()

    def shutdown(self) -> None:
        if self._websocket:
            self._websocket.shutdown()
        else:
            super().shutdown()

    def on_response_complete(self) -> None:
        self.idle_since = self.last_active_at = time.monotonic()
        self._received = 0
        # A new connection for each heartbeat would double what a machine costs.
        is_machine = self.scope.get("state", {}).get("is_machine", False)
        self.is_resting = is_machine and self.phase == "head"
        self.timeout_keep_alive = KEEP_ALIVE_S + 5 if is_machine else self.config.timeout_keep_alive
        super().on_response_complete()

    @property
    def phase(self) -> Phase:
        if self.transport.get_write_buffer_size():
            return "unread"
        if self._websocket:
            return "waiter"
        if self.cycle is None or self.cycle.response_complete:
            return "head"
        if self.cycle.more_body:
            return "body"
        if self.scope["path"] == WATCH_PATH:
            return "waiter"
        waits = self.cycle.response_started or b"index=" in self.scope["query_string"]
        return "waiter" if waits and self.scope["method"] == "GET" else "work"

    @property
    def buffered_bytes(self) -> int:
        unfinished = self._websocket.buffer.length if self._websocket else self._received * (self.phase == "body")
        return self.transport.get_write_buffer_size() + unfinished

    def stalled_s(self, now: float) -> float:
        """How long it has waited for its client. A slow request counts as stalled, and a slow read does not."""
        unsent = self.transport.get_write_buffer_size()
        if not self._unsent or unsent < self._unsent:
            self._drained_at = now
        self._unsent = unsent
        return now - {"head": self.idle_since, "body": self.idle_since, "unread": self._drained_at}.get(self.phase, now)

    def drop(self, status: HTTPStatus, reason: str) -> None:
        """Closes the connection at once. A client whose reply has not begun gets the status and the reason."""
        phase = self.phase
        if phase == "unread":
            # Reset it, or the kernel would keep the unsent bytes.
            with suppress(OSError):
                self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
        elif not self._websocket and (self._received if phase == "head" else not self.cycle.response_started):
            head = f"HTTP/1.1 {status} {status.phrase}\r\ncontent-type: text/plain\r\ncontent-length: {len(reason)}\r\n"
            self.transport.write(f"{head}retry-after: 1\r\nconnection: close\r\n\r\n{reason}".encode())
        self.transport.abort()


class ConnectionLimits:
    """Keeps the open connections within `limit`, by closing stalled ones when a new client needs their place."""

    def __init__(self, connections: Collection[Any], new_connection: Callable[[], Connection], limit: int) -> None:
        self._connections: Collection[Connection] = connections
        self._new_connection, self._limit = new_connection, limit
        self._next_warning_at = 0.0
        self._backlog_since: float | None = None

    def backlog_s(self) -> float:
        """For how long there has always been a client that waits to be accepted."""
        return time.monotonic() - self._backlog_since if self._backlog_since else 0

    async def accept(self, listener: socket.socket) -> None:
        """Accepts connections until it is cancelled."""
        loop, opening = asyncio.get_running_loop(), set[asyncio.Task[Any]]()
        listener.setblocking(False)
        while True:
            try:
                accepted = await self._next_client(listener)
            except OSError as error:
                self._warn("cannot accept a connection", reason=error.strerror)
                self._evict_some()
                await asyncio.sleep(_GRACE_S)
                continue
            task = loop.create_task(self._open(accepted))
            opening.add(task)
            task.add_done_callback(opening.discard)
            if len(opening) >= min(_OPENED_AT_ONCE, max(1, self._limit // 16)):
                await asyncio.wait(opening)
            while len(self._connections) + len(opening) > self._limit:
                self._warn("too many connections", most=self._limit)
                await asyncio.sleep(0 if self._evict_some() else _GRACE_S / 4)

    async def _next_client(self, listener: socket.socket) -> socket.socket:
        try:
            accepted, _ = listener.accept()
        except BlockingIOError:
            self._backlog_since = None
            accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
        self._backlog_since = self._backlog_since or time.monotonic()
        return accepted

    async def _open(self, accepted: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(self._new_connection, accepted)
        except OSError:  # The client has left already.
            accepted.close()

    async def close_stalled(self) -> None:
        """Closes the connections that have stalled for too long or hold too much, until it is cancelled."""
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_S)
            now, buffering = time.monotonic(), []
            for each in _still_open(each for each in self._connections if not each.is_resting):
                stalled_s, phase = each.stalled_s(now), each.phase
                if stalled_s and stalled_s > _TIMEOUT_S[phase]:
                    each.drop(HTTPStatus.REQUEST_TIMEOUT, f"The request did not arrive within {_TIMEOUT_S[phase]} s.")
                elif each.buffered_bytes:
                    buffering.append(each)
            # The most recently active one is kept, so that one reply can be larger than the limit.
            excess = sum(each.buffered_bytes for each in buffering) - MAX_BUFFERED_BYTES
            for each in sorted(buffering, key=attrgetter("last_active_at"))[:-1]:
                if excess > 0:
                    excess -= each.buffered_bytes
                    each.drop(HTTPStatus.TOO_MANY_REQUESTS, "Too many slow clients are sending requests. Try again.")

    def _evict_some(self) -> bool:
        """Closes a few waiters, if they exceed their share, or else stalled connections. Returns whether it did."""
        now, batch, present = time.monotonic(), max(1, self._limit // 16), _still_open(self._connections)
        waiters = [each for each in present if each.phase == "waiter"]
        if (excess := len(waiters) - int(self._limit * WAITERS_SHARE)) > 0:
            # A stream that nobody reads looks like any other. The oldest are kept, and the very newest.
            by_address = Counter(map(_address, waiters))
            waiters = sorted(waiters, key=attrgetter("opened_at"))[:-batch]
            waiters.sort(key=lambda each: (by_address[_address(each)], each.opened_at), reverse=True)
            closing = waiters[: min(excess, batch)]
        else:
            stalled = (each for each in present if each.stalled_s(now) > _GRACE_S)
            closing = sorted(stalled, key=attrgetter("last_active_at"))[:batch]
        for each in closing:
            each.drop(HTTPStatus.TOO_MANY_REQUESTS, f"This api worker is at its limit of {self._limit:,} connections.")
        return bool(closing)

    def _warn(self, event: str, **details: object) -> None:
        if (now := time.monotonic()) >= self._next_warning_at:
            self._next_warning_at = now + _WARN_INTERVAL_S
            log.warning(event, fix="raise the open-file limit, or start more api workers", **details)


def _address(connection: Connection) -> str:
    return connection.client[0] if connection.client else ""


def _still_open(connections: Iterable[Connection]) -> list[Connection]:
    """The open connections, including those that are closing but still have unsent bytes."""
    return [each for each in connections if not each.transport.is_closing() or each.phase == "unread"]
