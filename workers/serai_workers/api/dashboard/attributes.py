"""Attributes across nodes: which have what, which lack it, and a few nodes side by side."""

from collections import Counter
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from fastapi import APIRouter, Response

from serai.model.node import Node
from serai.model.problem import SeraiError
from serai.security.rules import READ_NODES
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.attribute_counts import ValueCounts
from serai_workers.api.dashboard.fleet import node_row
from serai_workers.api.dashboard.replies import Json, matching, natural_key, ordered, paged, reply
from serai_workers.api.http.rules import needs

VALUES_PER_PAGE = 20
MAX_COMPARED = 6
MAX_OFFERED = 8

_VALUE_ORDERS: dict[str, Callable[[tuple[str | None, int]], Any]] = {
    "value": lambda pair: natural_key(pair[0] or ""),
    "nodes": lambda pair: -pair[1],
}
_KEY_ORDERS: dict[str, Callable[[ValueCounts], Any]] = {
    "key": attrgetter("key"),
    "nodes": lambda each: -each.nodes,
    "lacking": attrgetter("nodes"),
    "values": lambda each: -each.values,
}

router = APIRouter()


@router.get("/attributes", dependencies=needs(READ_NODES))
def attributes(backend: BackendDep, q: str = "", show: str = "", sort: str = "", page: int = 1) -> Response:
    nodes = backend.cluster.nodes()
    matched = matching(q, backend.dashboard.attribute_counts.of(nodes), attrgetter("key"))
    kinds = {
        "missing": [each for each in matched if each.nodes < len(nodes)],
        "differing": [each for each in matched if each.values > 1 and "unique." not in each.key],
    }
    return reply(
        nodes=len(nodes),
        named=len(matched),
        kinds=[(kind, len(found)) for kind, found in kinds.items()],
        attributes=paged(ordered(kinds.get(show, matched), sort, _KEY_ORDERS, "key"), page, ValueCounts._asdict),
    )


@router.get("/attribute", dependencies=needs(READ_NODES))
def attribute(
    backend: BackendDep,
    key: str,
    value: str | None = None,
    unset: bool = False,
    page: int = 1,
    q: str = "",
    valuespage: int = 1,
    valuessort: str = "",
) -> Response:
    """Lists the values that match `q`, and the nodes that have `value`, with `unset` lack the key, or else all."""
    from serai.scheduling.fleet.targets import reader

    key = key.strip().removeprefix("${").removesuffix("}")
    key = key if key.startswith(("attr.", "meta.", "node.")) else f"attr.{key}"
    read = reader(f"${{{key}}}")
    nodes = sorted(backend.cluster.nodes().values(), key=lambda node: natural_key(node.name))
    counts = Counter(map(read, nodes))
    lacking = counts.pop(None, 0)

    matched = matching(q, counts.most_common(), lambda pair: str(pair[0]))
    values = ordered(matched, valuessort, _VALUE_ORDERS, "nodes")

    def row(node: Node) -> Json:
        notes = [note.message for note in node.notes if note.about and key.startswith(f"attr.{note.about}")]
        return node_row(node) | {"value": read(node), "note": notes[0] if notes else ""}

    chosen = (
        [node for node in nodes if read(node) == (None if unset else value)] if unset or value is not None else nodes
    )
    return reply(
        key=key,
        all=len(nodes),
        lacking=lacking,
        distinct=len(counts),
        values=paged(values, valuespage, lambda pair: pair, VALUES_PER_PAGE),
        nodes=paged(chosen, page, row, 25),
    )


@router.get("/compare", dependencies=needs(READ_NODES))
def compare(backend: BackendDep, nodes: str = "", q: str = "") -> Response:
    """The named nodes' properties, and other nodes that match `q`."""
    names = list(dict.fromkeys(filter(None, map(str.strip, nodes.split(",")))))
    found, problems = [], [f"Only the first {MAX_COMPARED} nodes are shown."] if names[MAX_COMPARED:] else []
    for name in names[:MAX_COMPARED]:
        try:
            found.append(backend.client.node(name))
        except SeraiError as error:
            problems.append(str(error))
    properties = [node.properties() for node in found]
    keys = sorted(set[str]().union(*properties))
    chosen = {node.id for node in found}
    others = [node for node in backend.cluster.nodes().values() if node.id not in chosen]
    # Of the names that hold the query, the shortest is the likeliest to be meant.
    offered = sorted(
        matching(q, others, lambda node: f"{node.name} {node.id if len(q) >= 8 else ''}"),
        key=lambda node: (len(node.name) if q else 0, natural_key(node.name)),
    )
    return reply(
        others=paged(offered, 1, node_row, MAX_OFFERED),
        full=len(found) == MAX_COMPARED,
        nodes=[node_row(node) for node in found],
        problems=problems,
        rows=[(key, [each.get(key) for each in properties]) for key in keys],
    )
