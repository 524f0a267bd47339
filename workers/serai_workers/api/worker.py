"""The api worker. It holds only caches, so several can share one port."""

import asyncio
import logging
import signal
import socket
import sys
from contextlib import suppress
from functools import partial

import structlog
import uvicorn

from serai.client import Client
from serai.client.connecting import is_http
from serai.model.problem import SeraiError, UnavailableError
from serai.warm_up import warm_up
from serai_workers.api.app import create_app
from serai_workers.api.backend import Backend
from serai_workers.api.http.access import Tokens
from serai_workers.api.http.connections import Connection, ConnectionLimits, max_connections
from serai_workers.api.http.queries import PagedQuery
from serai_workers.api.http.server_certificate import ServerCertificate
from serai_workers.api.http.tls import TlsConnection
from serai_workers.api.http.websockets import MAX_MESSAGE_BYTES
from serai_workers.api.settings import ApiSettings, is_loopback, split_address

SETTINGS = ApiSettings

STOP_TIMEOUT_S = 12
"""Long enough for a submission, which may wait 10 s for the validator."""
BACKLOG = 2048
MAX_HEAD_BYTES = 64 * 1024
SWITCH_INTERVAL_S = 0.001
"""Kept short: a request takes the GIL dozens of times, and waits this long each time while a job is being parsed."""

log = structlog.get_logger()


class Server(uvicorn.Server):
    def __init__(self, backend: Backend) -> None:
        config = uvicorn.Config(
            create_app(backend),
            ws="wsproto",
            ws_max_size=MAX_MESSAGE_BYTES,
            # A pong would wait behind input that the command has not read yet.
            ws_ping_interval=None,
            ws_per_message_deflate=False,
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=STOP_TIMEOUT_S,
        )
        super().__init__(config)
        self._backend = backend
        self._certificate = ServerCertificate(backend.settings.tls) if backend.settings.tls else None
        self._tasks: list[asyncio.Task[None]] = []

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        kind = partial(TlsConnection, self._certificate) if self._certificate else partial(Connection)
        new_connection = partial(kind, self.config, self.server_state, self.lifespan.state)
        limits = ConnectionLimits(self.server_state.connections, new_connection, max_connections())
        self._tasks = [
            asyncio.create_task(task) for task in (limits.close_stalled(), *map(limits.accept, sockets or ()))
        ]
        self._tasks.append(asyncio.create_task(self._backend.node_gateway.keep_announcing(limits.backlog_s)))
        if self._certificate:
            self._tasks.append(asyncio.create_task(self._certificate.follow_files()))

    async def on_tick(self, counter: int) -> bool:
        for task in filter(asyncio.Task.done, self._tasks):
            # These tasks end only by failing, and a worker that accepts no connections must exit.
            task.result()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        # Blocking queries and streams would otherwise hold the stop up.
        self._backend.cluster.watch.close()
        self._backend.node_gateway.notices.close()
        await super().shutdown(sockets)


class _ToStructlog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.log(record.levelno, record.getMessage().strip(), exc_info=record.exc_info)


def run(settings: ApiSettings) -> None:
    logging.getLogger().addHandler(_ToStructlog(logging.WARNING))
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    if is_http(settings.redis_url):
        raise SeraiError("The api worker needs Redis itself: set SERAI_REDIS_URL to a redis:// URL.")
    with Client(settings.redis_url) as client:
        server = Server(backend := Backend(settings, client))
        # uvicorn sends itself the signal again once it has stopped, which must not make the exit an unclean one.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        # Fill the cache before listening, so that the workers that share this port take the requests meanwhile.
        with suppress(UnavailableError):
            backend.node_list.page(backend.cluster.nodes(), PagedQuery())
            if failure := backend.cluster.keyring_check().failure:
                log.warning("this worker can read no variable, and sign no identity", hint=failure)
        warm_up()
        with listen(settings) as listener:
            backend.node_gateway.announce()
            log.info("listening", url=f"{settings.scheme}://{settings.http_addr}")
            server.run([listener])
    log.info("stopped")


def listen(settings: ApiSettings) -> socket.socket:
    host, port = split_address(settings.http_addr)
    if not is_loopback(host) and not (settings.acl or any(Tokens.of(settings))):
        raise SeraiError(
            f"Whoever reaches {settings.http_addr} could run anything on the fleet: set SERAI_HTTP_TOKEN "
            "or SERAI_ACL=true, or listen on 127.0.0.1."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG, reuse_port=True)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise SeraiError(f"Cannot listen on {settings.http_addr} ({cause}): set SERAI_HTTP_ADDR.") from None
    # Connections inherit it. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
