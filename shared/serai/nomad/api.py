"""Nomad's HTTP API, for reading. GET is the only method here, and no redirect is followed."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic_core import from_json

from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError, UnavailableError
from serai.nomad.settings import NomadSettings
from serai.retry import NOMAD, retry

Json = dict[str, Any]
T = TypeVar("T")
U = TypeVar("U")

# Nomad takes 100 connections from one address, and others may share this one.
CONNECTIONS = 8
PAGE_SIZE = 5000
TIMEOUT = httpx.Timeout(60, connect=5)
CLIENT_TIMEOUT = httpx.Timeout(5)
MAX_ANSWER_BYTES = 512 * 2**20
_MAX_QUOTED_LENGTH = 200


class FailedRequestError(UnavailableError):
    """Nomad was reached, and failed or dropped the request. It may pass at once, as an election does."""


class NomadApi:
    """Safe to share between threads. Raises NotFoundError for a 404 and PermissionDeniedError for a 403."""

    def __init__(self, settings: NomadSettings) -> None:
        self.settings, self.address = settings, settings.address
        socket = self.address.removeprefix("unix://") if self.address.startswith("unix:") else None
        self._base = "http://localhost" if socket else self.address
        self._http = httpx.Client(
            transport=httpx.HTTPTransport(verify=settings.tls(), uds=socket, trust_env=False),
            headers={"X-Nomad-Token": settings.token} if settings.token else None,
            auth=settings.basic_auth,
            trust_env=False,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **parameters: str | int) -> Any:
        return self._decoded(path, self._read(path, **parameters)[0])

    def get_list(self, path: str, **parameters: str | int) -> list[Json]:
        """Every entry, however Nomad divides them into pages."""
        entries: list[Json] = []
        position: dict[str, str] = {}
        seen = set()
        while True:
            body, headers = self._read(path, per_page=PAGE_SIZE, **parameters, **position)
            if (page := self._decoded(path, body)) is None:
                page = []
            if not (isinstance(page, list) and all(isinstance(entry, dict) for entry in page)):
                raise self._not_nomad(path)
            entries += page
            if not (token := headers.get("X-Nomad-NextToken")):
                return entries
            if token in seen:
                raise SeraiError(f"Nomad at {self.address} gives the same page of /v1/{path} again and again.")
            seen.add(token)
            position = {"next_token": token}

    def _read(self, path: str, **parameters: str | int) -> tuple[bytes, httpx.Headers]:
        """The body and the headers of the answer to `GET /v1/PATH`."""
        return retry(lambda: self._request(path, parameters, TIMEOUT), NOMAD, FailedRequestError)

    def read_from_client(self, path: str, **parameters: str | int) -> bytes:
        """For what a server passes on to a node, which may be gone. It is asked once, and not waited for long."""
        return self._request(path, parameters, CLIENT_TIMEOUT)[0]

    def _request(
        self, path: str, parameters: dict[str, str | int], timeout: httpx.Timeout
    ) -> tuple[bytes, httpx.Headers]:
        url, region = f"{self._base}/v1/{path}", self.settings.region
        parameters = parameters | {"region": region} if region else parameters
        extensions = {"sni_hostname": self.settings.server_name} if self.settings.server_name else None
        body = bytearray()
        try:
            with self._http.stream("GET", url, params=parameters, timeout=timeout, extensions=extensions) as reply:
                for piece in reply.iter_bytes():
                    body += piece
                    if len(body) > MAX_ANSWER_BYTES:
                        raise SeraiError(f"The answer to /v1/{path} is larger than {MAX_ANSWER_BYTES // 2**20} MiB.")
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise self._unreachable(error) from None
        if reply.status_code != 200:
            raise self._refusal(path, reply, bytes(body))
        return bytes(body), reply.headers

    def _decoded(self, path: str, body: bytes) -> Any:
        try:
            return from_json(body)
        except ValueError:
            raise self._not_nomad(path) from None

    def _not_nomad(self, path: str) -> SeraiError:
        return SeraiError(f"The server at {self.address} does not answer /v1/{path} as Nomad does.")

    def _unreachable(self, error: Exception) -> SeraiError:
        cause = re.sub(r"^\[Errno -?\d+\] ", "", str(error)) or "timed out"
        if found := re.search(r"certificate verify failed: (.*?)\.? \(", cause):
            fix = "a name that it lists in NOMAD_TLS_SERVER_NAME" if "mismatch" in cause else "its CA in NOMAD_CACERT"
            return UnavailableError(
                f"The certificate of Nomad at {self.address} is not trusted ({found[1]}): give {fix}."
            )
        if re.search("CERTIFICATE_REQUIRED|BAD_CERTIFICATE|UNKNOWN_CA", cause):
            return UnavailableError(
                f"Nomad at {self.address} wants a client certificate that it trusts: "
                "set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY."
            )
        if re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE", cause):
            return UnavailableError(f"Nomad at {self.address} serves no TLS: write http://.")
        was_cut = isinstance(error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError)
        # With TLS 1.3, a server that misses a client's certificate may just close the connection.
        lacks_certificate = was_cut and self.address.startswith("https:") and not self.settings.client_cert
        hint = " If it wants a client certificate, set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY." * lacks_certificate
        kind = FailedRequestError if was_cut else UnavailableError
        return kind(f"Cannot reach Nomad at {self.address} ({cause}).{hint}")

    def _refusal(self, path: str, reply: httpx.Response, body: bytes) -> SeraiError:
        status, plain = reply.status_code, reply.headers.get("content-type", "").startswith("text/plain")
        text = " ".join(body[:_MAX_QUOTED_LENGTH].decode(errors="replace").split()) if plain else ""
        if status == 403 or "ACL token" in text:
            return PermissionDeniedError(text or "Permission denied")
        if status == 404:
            return NotFoundError(f"The server at {self.address} has no /v1/{path}.")
        if "HTTP request to an HTTPS server" in text:
            return SeraiError(f"Nomad at {self.address} serves TLS: write https://.")
        if reply.is_redirect:
            return SeraiError(
                f"The server at {self.address} redirects, and a token is not sent on: give Nomad's own URL."
            )
        kind = FailedRequestError if status == 429 or status >= 500 else SeraiError
        return kind(f"Nomad at {self.address} answered {status} to /v1/{path}: {text or reply.reason_phrase}")


def segment(name: str) -> str:
    """A name as one part of a path. Dots are escaped too, since a client resolves `..`."""
    return quote(name, safe="").replace(".", "%2E")


def concurrently(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """The results, in order. After the first failure no further item is begun."""
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
