"""One node: its resource usage, its attributes and how they changed."""

from fastapi import APIRouter, Response

from serai.explain.faults import faults_of
from serai.security.rules import READ_NODES
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.actions import offers
from serai_workers.api.dashboard.fleet import IDLE, node_row
from serai_workers.api.dashboard.replies import allocated, allocation_page, event_row, reply
from serai_workers.api.http.rules import needs

router = APIRouter()

_DETAILS = {"address", "has_runner", "runner_trouble", "taints", "drain", "notes"}


@router.get("/node", dependencies=needs(READ_NODES))
def one_node(backend: BackendDep, node: str, page: int = 1, sort: str = "") -> Response:
    found = backend.client.node(node)
    return reply(
        node=node_row(found)
        | found.model_dump(include=_DETAILS)
        | {"fixes": [each.advice for each in faults_of(found)]},
        allocated=allocated(backend.cluster.fleet().usage.get(found.id, IDLE)[:3], found.usable),
        actions=offers.for_node(backend.caller.rights, found),
        properties=sorted(found.properties().items()),
        history=[event_row(event) for event in reversed(backend.client.node_history(found.id))],
        allocations=allocation_page(backend.client.node_allocations(found.id), page, sort),
    )
