"""Variables and their locks."""

from typing import Annotated, Any, Self

from fastapi import Response
from pydantic import BeforeValidator, Field, model_validator

from serai.model.job.durations import parse_duration
from serai.model.problem import SeraiError
from serai.model.record import new_id
from serai.model.variable import DEFAULT_DELAY_S, DEFAULT_TTL_S, Lock, Outcome
from serai.model.variable_json import page_key, variable_json
from serai.security.rules import ANYONE, DESTROY_VARIABLES, READ_VARIABLES, WRITE_VARIABLES
from serai_workers.api.backend import BackendDep
from serai_workers.api.filters import records
from serai_workers.api.http.blocking import encode
from serai_workers.api.http.bodies import RequestBody, StoredBody
from serai_workers.api.http.errors import StatusError
from serai_workers.api.http.paging import Page, page_in_order, span_of
from serai_workers.api.http.queries import Index, ListQuery, Query, ReadQuery
from serai_workers.api.http.routes import Routes
from serai_workers.api.shapes.common import Json

routes = Routes("Variables")

_LOCK_FLAGS = ("lock-acquire", "lock-renew", "lock-release")


def _nanoseconds(given: Any) -> Any:
    try:
        return parse_duration(given or "0") if isinstance(given, str) else given
    except ValueError:
        raise ValueError("write it like 30s or 5m") from None


Duration = Annotated[int, Field(gt=-(2**63), lt=2**63), BeforeValidator(_nanoseconds, json_schema_input_type=str | int)]


class LockRequest(RequestBody):
    id: str = ""
    ttl: Duration = Field(0, alias="TTL", description="15s if left out.")
    lock_delay: Duration = Field(0, description="15s if left out.")


class VariableRequest(StoredBody):
    path: str = Field("", description="Ignored: the URL names the variable.")
    create_time: int = Field(0, description="Ignored.")
    modify_time: int = Field(0, description="Ignored.")
    items: dict[str, str | None] = Field(default_factory=dict, repr=False)
    lock: LockRequest = Field(default_factory=LockRequest, repr=False)


class CheckedQuery(Query):
    cas: Index | None = Field(None, description="Act only if this is the `ModifyIndex`; 0 for no such variable.")


class WriteQuery(CheckedQuery):
    lock_acquire: bool = Field(False, alias="lock-acquire")
    lock_renew: bool = Field(False, alias="lock-renew")
    lock_release: bool = Field(False, alias="lock-release")

    @model_validator(mode="before")
    @classmethod
    def _take_bare_flags(cls, given: dict[str, Any]) -> dict[str, Any]:
        return given | {name: True for name in _LOCK_FLAGS if given.get(name) == ""}

    @model_validator(mode="after")
    def _ask_for_one_thing(self) -> Self:
        if self.lock_acquire + self.lock_renew + self.lock_release + (self.cas is not None) > 1:
            raise ValueError(f"give only one of cas, {', '.join(_LOCK_FLAGS)}")
        return self


@routes.read("/vars", ANYONE)
def list_variables(backend: BackendDep, query: ListQuery) -> Page:
    """Those whose path starts with `prefix` and that the token may list, without their items."""
    found = backend.cluster.variables_in(query.namespace or "default", span_of(query, query.prefix))
    return page_in_order(found, page_key, query, variable_json, records.of)


@routes.read("/var/{path:path}", READ_VARIABLES)
def read_variable(backend: BackendDep, path: str, query: ReadQuery) -> Json:
    return variable_json(backend.cluster.variable(query.namespace or "default", _given(path)))


@routes.write("/var/{path:path}", WRITE_VARIABLES)
def write_variable(backend: BackendDep, path: str, query: WriteQuery, body: VariableRequest) -> Response:
    """Replaces its items, or acts on its lock. A conflict is answered with 409, and the variable as it is now."""
    cluster, asked = backend.cluster, body.lock
    where = body.namespace or query.namespace or "default", _given(path)
    items = {key: value or "" for key, value in body.items.items()}
    if query.lock_acquire:
        ttl_s, delay_s = asked.ttl / 1e9 or DEFAULT_TTL_S, asked.lock_delay / 1e9 or DEFAULT_DELAY_S
        outcome = cluster.acquire_lock(*where, Lock(id=asked.id or new_id(), ttl_s=ttl_s, delay_s=delay_s), items)
    elif (query.lock_renew or query.lock_release) and not asked.id:
        raise SeraiError('The field "Lock.ID" is missing.')
    elif query.lock_renew:
        if (outcome := cluster.renew_lock(*where, asked.id)).conflict:
            raise StatusError(409, outcome.conflict)
    elif query.lock_release:
        if items:
            raise SeraiError("lock-release takes no items: write them first, with the lock's ID.")
        outcome = cluster.release_lock(*where, asked.id)
    elif asked.ttl or asked.lock_delay:
        raise SeraiError("Only lock-acquire sets a lock's TTL and LockDelay: give its ID alone.")
    else:
        outcome = cluster.put_variable(*where, items, query.cas, asked.id)
    return _reply(outcome, query)


@routes.delete("/var/{path:path}", DESTROY_VARIABLES)
def delete_variable(backend: BackendDep, path: str, query: CheckedQuery) -> Response:
    """Answers 204, also where there is no such variable."""
    outcome = backend.cluster.delete_variable(query.namespace or "default", _given(path), query.cas)
    if outcome.conflict:
        return _reply(outcome, query)
    return Response(status_code=204, headers={"X-Nomad-Index": str(backend.cluster.index())})


def _given(path: str) -> str:
    if not path:
        raise SeraiError("The variable's path is missing.")
    return path


def _reply(outcome: Outcome, query: Query) -> Response:
    headers = {"X-Nomad-Index": str(outcome.variable.modify_index)}
    body = encode(variable_json(outcome.variable), query.pretty)
    return Response(body, 409 if outcome.conflict else 200, headers, "application/json")
