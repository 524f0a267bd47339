"""The list of nodes, of which only those that changed are encoded again."""

from collections.abc import Iterable
from operator import attrgetter

from pydantic_core import to_json

from serai.model.node import Node
from serai_workers.api import paging
from serai_workers.api.queries import Paged
from serai_workers.api.shapes import nodes

SPARE_ENTRIES = 1000


class NodeList:
    """Threads may share it: at worst, two of them encode the same node."""

    def __init__(self) -> None:
        self._forms: dict[tuple[bool, bool], dict[str, tuple[Node, bytes]]] = {}

    def page(self, wanted: Iterable[Node], fleet_size: int, query: Paged, resources: bool, os: bool) -> paging.Page:
        encoded = self._forms.get((resources, os))
        # Starting afresh is what drops the nodes that have been purged.
        if encoded is None or len(encoded) > fleet_size + SPARE_ENTRIES:
            encoded = self._forms[resources, os] = {}
        shown, token = paging.cut(wanted, attrgetter("id"), query)
        parts = []
        for node in shown:
            entry = encoded.get(node.id)
            if entry is None or entry[0] is not node:
                entry = encoded[node.id] = node, to_json(nodes.stub(node, resources=resources, os=os))
            parts.append(entry[1])
        return paging.Page(b"[%b]" % b",".join(parts), token)
