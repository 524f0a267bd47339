"""Who sent a request, and whether it may reach a route at all."""

import asyncio
import hashlib
import hmac
import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.datastructures import Headers
from starlette.types import Scope

from serai.cluster.callers import AclState, Callers
from serai.model.problem import PermissionDeniedError, SeraiError, UnavailableError
from serai.security.rights import DIRECT, MANAGEMENT, NOBODY, READ_ONLY, Caller
from serai.security.signatures import is_jwt
from serai_workers.api.settings import ApiSettings, is_loopback, tokens_in

T = TypeVar("T")

RESOLVER_THREADS = 4
RECHECK_BOOTSTRAP_S = 1.0
"""How soon a worker that was started without SERAI_ACL notices that ACLs have been bootstrapped."""

READ_METHODS = ("GET", "HEAD")
# A browser must load the pages before it can ask for a token, and a load balancer has none.
PUBLIC_PATHS = re.compile(
    r"/|/healthz|/openapi\.json|/(ui|docs)(/.*)?|/serai/v1/ca|/v1/(agent/health|status/(leader|peers))"
)
# Vault and Consul fetch these under any name that leads here. They are meant for anyone to have.
JWKS_PATH, DISCOVERY_PATH = "/.well-known/jwks.json", "/.well-known/openid-configuration"
# These check a node's credential or a join token themselves.
NODE_PATHS = re.compile(r"/serai/v1/node/.*")
# These take a body, and either change nothing or check the caller's rights for each operation.
READ_TOKEN_PATHS = re.compile(r"/v1/(jobs/parse|validate/job|job/.+/plan|search(/fuzzy)?)|/serai/v1/cluster/.+")
ACL_PATHS = re.compile(r"/v1/acl/.*|/serai/v1/cluster/acl_.*", re.DOTALL)
REGIONS_PATH = "/v1/regions"
"""With ACLs on it is public, as in Nomad, even to a token that is not known."""
HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")

WRITER = Caller("SERAI_HTTP_TOKEN", rights=MANAGEMENT)
READER = Caller("SERAI_HTTP_READ_TOKEN", rights=READ_ONLY)


class Tokens(NamedTuple):
    """The accepted tokens, as digests, so that the time of a comparison does not reveal even a token's length."""

    writing: tuple[bytes, ...]
    reading: tuple[bytes, ...]

    @classmethod
    def of(cls, settings: ApiSettings) -> "Tokens":
        return cls(*(tuple(map(_digest, tokens_in(each))) for each in (settings.http_token, settings.http_read_token)))


class Authenticator:
    """Says who sent a request. With ACLs on that takes one round trip to Redis, shared by requests that overlap."""

    def __init__(self, settings: ApiSettings, callers: Callers) -> None:
        self._tokens, self._callers = Tokens.of(settings), callers
        self._acls_on = settings.acl
        """None while that is left to the store, and the store has not been bootstrapped."""
        self._found_off_at: float | None = None
        self._threads = CapacityLimiter(RESOLVER_THREADS)
        self._reading = asyncio.Lock()
        self._next_read: asyncio.Task[AclState] | None = None

    async def caller_of(self, scope: Scope) -> Caller:
        """Raises PermissionDeniedError if the request may reach no route at all."""
        method, path, headers = scope.get("method", "GET"), scope["path"], Headers(scope=scope)
        public = method in READ_METHODS and PUBLIC_PATHS.fullmatch(path)
        if not (public and headers.get("sec-fetch-dest", "") == "document"):
            check_origin(headers)
        if NODE_PATHS.fullmatch(path) or (method in READ_METHODS and path in (JWKS_PATH, DISCOVERY_PATH)):
            return NOBODY
        if public:
            self._check_host(headers)
            return NOBODY
        secret = token_sent(headers)
        caller = self._from_settings(secret, method, path) or await self._from_store(secret, path, headers)
        if ACL_PATHS.fullmatch(path) and (caller is DIRECT or not (self._acls_on or await self._acl_state())):
            raise SeraiError("ACL support disabled: start the api worker with SERAI_ACL=true.")
        return caller

    def _check_host(self, headers: Headers) -> None:
        # A browser never sends a token by itself, so with tokens a name that was rebound to this address gains nothing.
        if not (self._acls_on or any(self._tokens) or _is_loopback_host(headers.get("host", ""))):
            raise _denied("without a token, the Host header must be localhost or a loopback address")

    def _from_settings(self, secret: str, method: str, path: str) -> Caller | None:
        may_write, may_read = _matches_any(secret, self._tokens.writing), _matches_any(secret, self._tokens.reading)
        if may_write or not may_read:
            return WRITER if may_write else None
        if method in READ_METHODS or (method in ("PUT", "POST") and READ_TOKEN_PATHS.fullmatch(path)):
            return READER
        raise _denied("the token may only read")

    async def _from_store(self, secret: str, path: str, headers: Headers) -> Caller:
        state = await self._acl_state()
        # Otherwise whoever came first could bootstrap a cluster that SERAI_HTTP_TOKEN has kept them out of.
        if not secret and any(self._tokens) and not (state and state.bootstrapped):
            raise _denied("send a token, as X-Nomad-Token or as a bearer token")
        if state and path == REGIONS_PATH:
            return NOBODY
        if state:
            return self._callers.cached(secret, state) or await self._in_thread(self._callers.resolve, secret, state)
        if any(self._tokens) and is_jwt(secret):
            return await self._in_thread(self._callers.workload, secret)
        if any(self._tokens):
            raise _denied("the token is not known")
        self._check_host(headers)
        return DIRECT

    async def _acl_state(self) -> AclState | None:
        """The state as of a moment after this call began, or None where ACLs are off."""
        found_off_at = None if self._acls_on else self._found_off_at
        if self._acls_on is False or (found_off_at and time.monotonic() < found_off_at + RECHECK_BOOTSTRAP_S):
            return None
        self._next_read = self._next_read or asyncio.create_task(self._read_state())
        try:
            state = await asyncio.shield(self._next_read)
        except UnavailableError:
            if self._acls_on or found_off_at is None:
                raise
        else:
            if self._acls_on or state.bootstrapped:
                self._acls_on = True
                return state
        self._found_off_at = time.monotonic()
        return None

    async def _read_state(self) -> AclState:
        async with self._reading:
            self._next_read = None
            return await self._in_thread(self._callers.state)

    async def _in_thread(self, read: Callable[..., T], *arguments: object) -> T:
        try:
            return await to_thread.run_sync(read, *arguments, limiter=self._threads)
        except PermissionDeniedError:
            raise
        except SeraiError as error:
            # The cause says where Redis is, and the sender is not known yet.
            is_open = not (self._acls_on or any(self._tokens))
            raise UnavailableError(str(error) if is_open else "Redis cannot be used: run `serai doctor`.") from None


def _denied(reason: str) -> PermissionDeniedError:
    return PermissionDeniedError(f"Permission denied: {reason}.")


def _is_loopback_host(host: str) -> bool:
    match = HOST.fullmatch(host.lower())
    return match is not None and is_loopback(match["v6"] or match["name"])


def check_origin(headers: Headers) -> None:
    if _is_cross_origin(headers):
        raise _denied("the request comes from a page of another origin")


def _is_cross_origin(headers: Headers) -> bool:
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return True
    origin, host = headers.get("origin"), headers.get("host", "").lower()
    return origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")


def token_sent(headers: Headers) -> str:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    return headers.get("x-nomad-token") or (credentials.strip() if scheme.lower() == "bearer" else "")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _matches_any(token: str, digests: Sequence[bytes]) -> bool:
    digest = _digest(token)
    return sum(hmac.compare_digest(digest, known) for known in digests) > 0
