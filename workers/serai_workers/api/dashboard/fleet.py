"""The fleet map and the list of nodes."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from fastapi import APIRouter, Response
from pydantic_core import to_json

from serai.model import figures
from serai.model.allocation import Usage
from serai.model.node import Node
from serai.security.rules import READ_NODES
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.replies import Json, allocated, matching, natural_key, ordered, paged, reply
from serai_workers.api.http.rules import needs
from serai_workers.api.statuses import DETAILED_NODE_STATUSES, detailed_node_status

IDLE = Usage()
_GROUPINGS = {"pool": "node_pool", "datacenter": "datacenter", "class": "node_class"}

router = APIRouter()


class _NodeLoad(NamedTuple):
    node: Node
    status: str
    usable: tuple[int, int, int]
    used: Usage

    def share(self, dimension: int) -> float:
        return self.used[:3][dimension] / self.usable[dimension] if self.usable[dimension] > 0 else 0


_ORDERS: dict[str, Callable[[_NodeLoad], Any]] = {
    "name": lambda load: natural_key(load.node.name),
    "status": lambda load: -DETAILED_NODE_STATUSES.index(load.status),
    "pool": lambda load: natural_key(load.node.node_pool),
    "datacenter": lambda load: natural_key(load.node.datacenter),
    "class": lambda load: natural_key(load.node.node_class),
    "cpu": lambda load: -load.share(0),
    "memory": lambda load: -load.share(1),
    "disk": lambda load: -load.share(2),
}


@router.get("/fleet", dependencies=needs(READ_NODES))
def fleet(
    backend: BackendDep,
    q: str = "",
    status: str = "",
    group: str = "pool",
    sort: str = "name",
    page: int = 1,
    layout: str = "",
) -> Response:
    """The map and one page of nodes. Names are most of the reply, so they are left out if `layout` is their digest."""
    snapshot = backend.cluster.fleet()
    nodes = sorted(_search(q, list(snapshot.nodes.values())), key=lambda node: natural_key(node.name))
    loads = [_load_of(node, snapshot.usage.get(node.id, IDLE)) for node in nodes]
    statuses = Counter(load.status for load in loads)
    loads = [load for load in loads if status in ("", load.status)]
    group_of = attrgetter(_GROUPINGS.get(group, "node_pool"))
    on_map = sorted(loads, key=lambda load: group_of(load.node))
    names = _layout([load.node for load in on_map], group_of)
    digest = hashlib.sha256(to_json(names)).hexdigest()[:16]
    up = [load for load in loads if load.status != "down"]
    return reply(
        all=len(snapshot.nodes),
        statuses=[(name, statuses[name]) for name in DETAILED_NODE_STATUSES if statuses[name]],
        allocated=allocated(
            [sum(load.used[:3][each] for load in up) for each in range(3)],
            [sum(load.usable[each] for load in up) for each in range(3)],
        ),
        digest=digest,
        layout=None if digest == layout else names,
        averages=[_averages(list(each)) for _, each in groupby(on_map, key=lambda load: group_of(load.node))],
        cells=list(map(_cell, on_map)),
        nodes=paged(ordered(loads, sort, _ORDERS, "name"), page, _row, 25),
    )


def node_row(node: Node) -> Json:
    fields = {"id": node.id, "name": node.name, "pool": node.node_pool, "datacenter": node.datacenter}
    return fields | {"class": node.node_class, "status": detailed_node_status(node), "fault": node.fault}


def _search(query: str, nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes that match every word of the query. A word such as `pool:gpu` asks for exactly that value."""
    for word in query.split():
        field, colon, value = word.partition(":")
        if colon and field in _GROUPINGS:
            nodes = [node for node in nodes if getattr(node, _GROUPINGS[field]) == value]
        else:
            nodes = matching(word, nodes, _search_text)
    return nodes


def _search_text(node: Node) -> str:
    return f"{node.name} {node.node_pool} {node.datacenter} {node.node_class} {node.address}"


def _load_of(node: Node, used: Usage) -> _NodeLoad:
    return _NodeLoad(node, detailed_node_status(node), node.usable, used)


def _cell(load: _NodeLoad) -> tuple[int, ...]:
    return DETAILED_NODE_STATUSES.index(load.status), *map(figures.whole_percent, load.used[:3], load.usable)


def _averages(loads: Sequence[_NodeLoad]) -> dict[str, str]:
    """The mean share of a group's nodes, for each colouring of the map."""
    shares = [[load.share(dimension) for load in loads] for dimension in range(3)]
    columns = zip(("cpu", "memory", "disk", "fullest"), (*shares, map(max, *shares)), strict=True)
    return {name: figures.percent(sum(column), len(loads)) for name, column in columns}


def _layout(nodes: Sequence[Node], group_of: Callable[[Node], str]) -> Json:
    return {
        "groups": list(Counter(map(group_of, nodes)).items()),
        "ids": [node.id for node in nodes],
        "names": [node.name for node in nodes],
    }


def _row(load: _NodeLoad) -> Json:
    return node_row(load.node) | {"allocated": allocated(load.used[:3], load.usable)}
