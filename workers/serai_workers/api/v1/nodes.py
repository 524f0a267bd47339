"""Nodes."""

from typing import Annotated, Literal

from fastapi import Request
from pydantic import Field

from serai.host.identity import stored_node_id
from serai.model.node import Node
from serai.model.problem import SeraiError
from serai.security.rules import READ_NODES, WRITE_NODES
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.bodies import RequestBody, check_same_id
from serai_workers.api.http.paging import Page
from serai_workers.api.http.queries import ListQuery, Query, ReadQuery
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import nodes
from serai_workers.api.shapes.common import Json
from serai_workers.api.v1.job_versions import JobVersions

EVENTS_SHOWN = 10

routes = Routes("Nodes")

NodeId = Annotated[str, Field(description="Left out, the node of the machine that the API runs on.")]


class NodeListQuery(ListQuery):
    resources: bool = Field(False, description="Include `NodeResources` and `ReservedResources`.")
    os: bool = Field(False, description="Include the attribute `os.name`.")


class NodeReadQuery(ReadQuery):
    node_id: NodeId = ""


class NodeQuery(Query):
    node_id: NodeId = ""


class NodeIdBody(RequestBody):
    node_id: str = ""


class DrainSpec(RequestBody):
    deadline: int = Field(0, lt=2**63, description="In nanoseconds. 0 for none, and less to stop everything now.")
    ignore_system_jobs: bool = False


class DrainRequest(NodeIdBody):
    drain_spec: DrainSpec | None = Field(None, description="Left out, the drain ends.")
    mark_eligible: bool = False


class EligibilityRequest(NodeIdBody):
    eligibility: Literal["eligible", "ineligible"]


class NodeMetaRequest(NodeIdBody):
    meta: dict[str, str | None] = Field(description="null unsets a key.")


def node_page(backend: Backend, query: NodeListQuery, pool: str | None = None) -> Page:
    def wanted(node: Node) -> bool:
        return node.id.startswith(query.prefix) and pool in (None, node.node_pool)

    fleet, narrowed = backend.cluster.nodes(), query.prefix or pool
    return backend.node_list.page(fleet, query, wanted if narrowed else None, resources=query.resources, os=query.os)


def _write_reply(backend: Backend) -> Json:
    index = backend.cluster.index()
    return {"EvalIDs": None, "EvalCreateIndex": 0, "NodeModifyIndex": index, "Index": index}


def node_id_or_local(backend: Backend, node_id: str) -> str:
    if found := node_id or stored_node_id(backend.settings.data_dir):
        return found
    raise SeraiError("The API's machine is not a node: name one with node_id.")


@routes.read("/nodes", READ_NODES)
def list_nodes(backend: BackendDep, query: NodeListQuery) -> Page:
    return node_page(backend, query)


@routes.read("/node/{node_id}", READ_NODES)
def read_node(client: ClientDep, node_id: str, request: Request) -> Json:
    found = client.node(node_id)
    # The nomad CLI asks this address for logs. A runner listens on no port, so it is the API's own.
    address = {
        "HTTPAddr": request.headers.get("host", ""),
        "TLSEnabled": "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto")),
    }
    return nodes.node(found, client.node_history(found.id)[-EVENTS_SHOWN:]) | address


@routes.read("/node/{node_id}/allocations", READ_NODES)
def list_node_allocations(backend: BackendDep, node_id: str) -> list[Json]:
    return list(map(JobVersions(backend.cluster).allocation, backend.client.node_allocations(node_id)))


@routes.write("/node/{node_id}/drain", WRITE_NODES)
def drain_node(backend: BackendDep, node_id: str, body: DrainRequest) -> Json:
    check_same_id("node", node_id, body.node_id)
    client = backend.client
    if spec := body.drain_spec:
        deadline_s = max(0, spec.deadline) / 1e9 if spec.deadline else None
        client.drain(node_id, deadline_s=deadline_s, ignore_system_jobs=spec.ignore_system_jobs)
    else:
        client.end_drain(node_id, eligible=body.mark_eligible or client.node(node_id).eligible)
    return _write_reply(backend)


@routes.write("/node/{node_id}/eligibility", WRITE_NODES)
def set_node_eligibility(backend: BackendDep, node_id: str, body: EligibilityRequest) -> Json:
    check_same_id("node", node_id, body.node_id)
    backend.client.set_eligibility(node_id, body.eligibility == "eligible")
    return _write_reply(backend)


@routes.write("/node/{node_id}/evaluate", WRITE_NODES)
def evaluate_node(backend: BackendDep, node_id: str) -> Json:
    """Has each job on the node planned again, and those that wait for a node."""
    eval_ids, reply = backend.cluster.evaluate_node(node_id), _write_reply(backend)
    return reply | {"EvalIDs": eval_ids or None, "EvalCreateIndex": reply["Index"]}


@routes.write("/node/{node_id}/purge", WRITE_NODES)
def purge_node(backend: BackendDep, node_id: str) -> Json:
    backend.client.purge_node(node_id)
    return _write_reply(backend)


@routes.read("/client/metadata", READ_NODES)
def read_node_meta(backend: BackendDep, query: NodeReadQuery) -> Json:
    return nodes.metadata(backend.client.node(node_id_or_local(backend, query.node_id)))


@routes.write("/client/metadata", WRITE_NODES)
def apply_node_meta(backend: BackendDep, query: NodeQuery, body: NodeMetaRequest) -> Json:
    node_id = node_id_or_local(backend, query.node_id or body.node_id)
    return nodes.metadata(backend.client.apply_node_meta(node_id, body.meta))
