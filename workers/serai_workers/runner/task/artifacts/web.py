"""The HTTP requests of one artifact."""

import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx

from serai import threads
from serai.model.job import Artifact
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.task.artifacts.entries import Chunks
from serai_workers.runner.task.artifacts.limits import (
    MAX_REDIRECTS,
    SILENCE_TIMEOUT_S,
    DownloadError,
    Limits,
    MissingError,
)

_WATCH_EVERY_S = 0.1


class Web:
    """An HTTP client that sends an artifact's headers, and hangs up once its task is stopped or its time is up."""

    def __init__(self, artifact: Artifact, limits: Limits) -> None:
        self.headers = httpx.Headers({"Accept-Encoding": "identity"}, "utf-8")
        self.headers.update(httpx.Headers(artifact.headers, "utf-8"))
        self._limits = limits
        self._client = httpx.Client(
            timeout=SILENCE_TIMEOUT_S, verify=not artifact.insecure, limits=httpx.Limits(max_connections=1)
        )
        self._socket: socket.socket | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        threads.run_once("artifact", self._watch)

    def close(self) -> None:
        self._closed.set()
        self._client.close()
        self._hold(None)

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_EVERY_S):
            with self._lock, suppress(OSError):
                if self._socket and self._limits.is_over():
                    self._socket.shutdown(socket.SHUT_RDWR)

    def _trace(self, event: str, info: Mapping[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            # A copy, since TLS takes the socket itself over.
            self._hold(info["return_value"].get_extra_info("socket").dup())

    def _hold(self, connection: socket.socket | None) -> None:
        with self._lock:
            if self._socket:
                self._socket.close()
            self._socket = connection

    def _send(self, request: httpx.Request) -> httpx.Response:
        """Sends it once more if an earlier request's connection is closed just as it is used again."""
        was_connected = self._socket is not None
        try:
            return self._client.send(request, stream=True)
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
            if not was_connected:
                raise
        self._limits.check_time()
        return self._client.send(request, stream=True)

    @contextmanager
    def get(
        self, url: str, headers: Mapping[str, str] | None = None, *, follow: bool = True
    ) -> Iterator[httpx.Response]:
        """The answer, whatever its status, with its body still to be read."""
        self._limits.check_time()
        try:
            request = self._client.build_request("GET", url, headers=self.headers, extensions={"trace": self._trace})
            request.headers.update(headers)
            # httpx would read each redirect's body into memory, however large.
            for _ in range(MAX_REDIRECTS + 1):
                with closing(self._send(request)) as response:
                    if not (follow and response.next_request):
                        yield response
                        break
                    request = response.next_request
            else:
                raise DownloadError(f"it was redirected more than {MAX_REDIRECTS} times")
        except httpx.LocalProtocolError:
            raise RefusedError("one of an artifact's headers is not valid") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            self._limits.check_time()
            raise DownloadError(_reason(error)) from None
        # Where an answer states no length, hanging up looks like its end.
        self._limits.check_time()

    def read(self, url: str, headers: Mapping[str, str] | None = None) -> Chunks:
        with self.get(url, headers) as response:
            if not response.is_success:
                raise refusal(response)
            yield from response.iter_raw()


def refusal(response: httpx.Response, detail: str = "") -> DownloadError:
    status = response.status_code
    reason = f"the server answered {status} {httpx.codes.get_reason_phrase(status)}".strip() + detail
    return (MissingError if status in (httpx.codes.NOT_FOUND, httpx.codes.FORBIDDEN) else DownloadError)(reason)


def _reason(error: Exception) -> str:
    """Most of httpx's messages can quote a URL or what the server sent, and so a credential."""
    if isinstance(error, httpx.TimeoutException):
        return f"the server was silent for {SILENCE_TIMEOUT_S} s"
    if isinstance(error, httpx.NetworkError | httpx.ProxyError):
        return str(error) or "the connection was lost"
    if isinstance(error, httpx.RemoteProtocolError):
        return "the server's answer was cut short, or is not valid HTTP"
    return "its URL, or one that it is redirected to, is not valid"
