"""ACL tokens, and the bootstrap that makes the first."""

from contextlib import suppress
from math import isclose
from typing import Annotated

from pydantic import AwareDatetime, BeforeValidator, Field

from serai.cluster.paged import age_key
from serai.model.acl import AclToken, RoleLink, TokenType
from serai.model.job.durations import parse_duration
from serai.model.problem import SeraiError
from serai.security.rules import ANYONE, MANAGER
from serai_workers.api.backend import BackendDep
from serai_workers.api.http.bodies import RequestBody, StoredBody
from serai_workers.api.http.paging import Page, page_in_order, span_of
from serai_workers.api.http.queries import ListQuery
from serai_workers.api.http.routes import Routes
from serai_workers.api.shapes import acl
from serai_workers.api.shapes.common import Json

routes = Routes("ACL tokens")


def _nanoseconds(ttl: object) -> object:
    if not isinstance(ttl, str):
        return ttl
    with suppress(ValueError):
        return parse_duration(ttl) if ttl else 0
    raise ValueError("write it like 30m or 8h")


class BootstrapRequest(RequestBody):
    bootstrap_secret: str = Field("", description="A UUID to use as the secret. Default: a random one.")


class Role(RequestBody):
    id: str = ""
    name: str = ""


class TokenRequest(StoredBody):
    accessor_id: str = ""
    name: str = ""
    type: TokenType
    policies: tuple[str, ...] = ()
    roles: tuple[Role, ...] = ()
    is_global: bool | None = Field(None, alias="Global")
    expiration_time: AwareDatetime | None = None
    expiration_ttl: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_nanoseconds)] = Field(
        0, alias="ExpirationTTL", description="Nanoseconds, or a duration such as `8h`."
    )
    create_time: str = Field("", description="So that a token can be sent back as it was read.")

    @property
    def ttl_s(self) -> float | None:
        return self.expiration_ttl / 1e9 or None

    def token(self, accessor_id: str = "") -> AclToken:
        return AclToken(
            accessor_id=accessor_id,
            name=self.name,
            type=self.type,
            policies=self.policies,
            roles=tuple(RoleLink(id=role.id, name=role.name) for role in self.roles),
            is_global=bool(self.is_global),
            expires_at=self.expiration_time.timestamp() if self.expiration_time else None,
        )


class TokenListQuery(ListQuery):
    only_global: bool = Field(False, alias="global", description="Only those that are global.")


@routes.write("/acl/bootstrap", ANYONE)
def bootstrap(backend: BackendDep, body: BootstrapRequest | None = None) -> Json:
    """It works once, and makes a management token."""
    return acl.new_token(backend.cluster.acl_bootstrap(body.bootstrap_secret if body else ""))


@routes.read("/acl/tokens", MANAGER)
def list_tokens(backend: BackendDep, query: TokenListQuery) -> Page:
    """Oldest first."""
    named = backend.cluster.acl_tokens_in(span_of(query, query.prefix))
    wanted = (each for each in named if each.is_global or not query.only_global)
    return page_in_order(wanted, lambda each: age_key(each.created_at, each.accessor_id), query, acl.token_stub)


@routes.read("/acl/token/self", ANYONE)
def read_own_token(backend: BackendDep) -> Json:
    return acl.token(backend.cluster.acl_own_token())


@routes.read("/acl/token/{accessor_id}", ANYONE)
def read_token(backend: BackendDep, accessor_id: str) -> Json:
    """Without a management token, only the token itself."""
    return acl.token(backend.cluster.acl_token(accessor_id))


@routes.write("/acl/token", MANAGER)
def create_token(backend: BackendDep, body: TokenRequest) -> Json:
    """Only this reply has the secret. With an `AccessorID`, it updates that token."""
    if body.accessor_id:
        return update_token(backend, body.accessor_id, body)
    if body.ttl_s and body.expiration_time:
        raise SeraiError("Give ExpirationTTL or ExpirationTime, and not both.")
    return acl.new_token(backend.cluster.acl_create_token(body.token(), body.ttl_s))


@routes.write("/acl/token/{accessor_id}", MANAGER)
def update_token(backend: BackendDep, accessor_id: str, body: TokenRequest) -> Json:
    """It changes the name, type, policies and roles."""
    if body.accessor_id not in ("", accessor_id):
        # Neither is quoted, since people give the secret by mistake.
        raise SeraiError("The path and the body name different tokens.")
    old, new = backend.cluster.acl_token(accessor_id), body.token(accessor_id)
    if not (_is_kept(old.expires_at, new.expires_at) and _is_kept(old.ttl_s, body.ttl_s)):
        raise SeraiError("A token's expiry cannot be changed: create another token.")
    if body.is_global not in (None, old.is_global):
        raise SeraiError("Whether a token is global cannot be changed.")
    return acl.token(backend.cluster.acl_update_token(new))


@routes.delete("/acl/token/{accessor_id}", MANAGER)
def delete_token(backend: BackendDep, accessor_id: str) -> Json:
    backend.cluster.acl_delete_token(accessor_id)
    return {"Index": backend.cluster.index()}


def _is_kept(stored_s: float | None, sent_s: float | None) -> bool:
    return sent_s is None or (stored_s is not None and isclose(stored_s, sent_s, rel_tol=0, abs_tol=0.01))
