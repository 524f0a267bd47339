"""Node pools."""

from operator import attrgetter
from typing import Any

from pydantic import Field

from serai.model.pool import ALL, DEFAULT, Pool, Profile
from serai.model.problem import not_found
from serai.security.rules import ANYONE, READ_POOLS, on_pool, on_some_pool
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.bodies import StoredBody, check_same_id
from serai_workers.api.http.paging import Page, page
from serai_workers.api.http.queries import ListQuery
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import nodes
from serai_workers.api.shapes.common import Json
from serai_workers.api.v1.jobs import JobListQuery, job_page
from serai_workers.api.v1.nodes import NodeListQuery, node_page

BUILT_IN = {
    ALL: Pool(name=ALL, profile=Profile(description="Every node.")),
    DEFAULT: Pool(name=DEFAULT, profile=Profile(description="The nodes that name no pool.")),
}

routes = Routes("Node pools")


class PoolRequest(StoredBody):
    name: str
    description: str = ""
    meta: dict[str, str] = Field(default_factory=dict)
    scheduler_configuration: dict[str, Any] = Field(default_factory=dict)


def _pool(backend: Backend, name: str) -> Pool:
    on_pool(name, "read").check(backend.caller.rights)
    if found := backend.cluster.pools(BUILT_IN).get(name):
        return found
    raise not_found("pool", name)


@routes.read("/node/pools", ANYONE)
def list_pools(backend: BackendDep, query: ListQuery) -> Page:
    """The stored pools, `all`, `default`, and any other that a node names."""
    wanted = (pool for pool in backend.cluster.pools(BUILT_IN).values() if pool.name.startswith(query.prefix))
    return page(wanted, attrgetter("name"), query, nodes.pool)


@routes.read("/node/pool/{name}", READ_POOLS)
def read_pool(backend: BackendDep, name: str) -> Json:
    return nodes.pool(_pool(backend, name))


@routes.read("/node/pool/{name}/nodes", READ_POOLS)
def list_pool_nodes(backend: BackendDep, name: str, query: NodeListQuery) -> Page:
    _pool(backend, name)
    return node_page(backend, query, None if name == ALL else name)


@routes.read("/node/pool/{name}/jobs", READ_POOLS)
def list_pool_jobs(client: ClientDep, backend: BackendDep, name: str, query: JobListQuery) -> Page:
    _pool(backend, name)
    return job_page(backend, client.namespace, query, name)


@routes.write("/node/pools", on_some_pool("write"))
def apply_pool(backend: BackendDep, body: PoolRequest) -> Json:
    """Creates or updates a pool. Its sysctls, labels and taints stay as they are."""
    backend.client.apply_pools(body.model_dump_json(by_alias=True, exclude={"namespace"}))
    return {"Index": backend.cluster.index()}


@routes.write("/node/pool/{name}", on_some_pool("write"))
def update_pool(backend: BackendDep, name: str, body: PoolRequest) -> Json:
    check_same_id("pool", name, body.name)
    return apply_pool(backend, body)


@routes.delete("/node/pool/{name}", on_some_pool("delete"))
def delete_pool(backend: BackendDep, name: str) -> Json:
    backend.client.delete_pool(name)
    return {"Index": backend.cluster.index()}
