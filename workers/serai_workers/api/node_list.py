"""The JSON of the node list, cached so that only the nodes that are shown and have changed are encoded again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic_core import to_json

from serai.model.node import Node
from serai_workers.api.http import paging
from serai_workers.api.http.queries import PagedQuery
from serai_workers.api.shapes import nodes

Fields = tuple[bool, bool]
"""Whether a node is shown with its resources, and with its operating system."""


@dataclass(frozen=True)
class _Sorted:
    """One snapshot of the fleet."""

    fleet: Mapping[str, Node]
    ids: list[str]
    whole: dict[Fields, bytes] = field(default_factory=dict)


class NodeListCache:
    """The encoded list. Safe to share between threads: at worst, two of them encode the same change."""

    def __init__(self) -> None:
        self._sorted = _Sorted({}, [])
        self._stubs: dict[Fields, dict[str, tuple[Node, bytes]]] = {}

    def page(
        self,
        fleet: Mapping[str, Node],
        query: PagedQuery,
        wanted: Callable[[Node], bool] | None = None,
        *,
        resources: bool = False,
        os: bool = False,
    ) -> paging.Page:
        current, fields = self._in_order(fleet), (resources, os)
        if not (wanted or query.filter or query.per_page or query.next_token or query.reverse):
            if fields not in current.whole:
                current.whole[fields] = self._encode(fleet, current.ids, fields)
            return paging.Page(current.whole[fields], "")
        ids = paging.from_start(current.ids, str, paging.span_of(query))
        ids = (name for name in ids if wanted(fleet[name])) if wanted else ids
        shown, token = paging.take_page(ids, str, query, lambda name, _: nodes.node(fleet[name]))
        return paging.Page(self._encode(fleet, shown, fields), token)

    def _in_order(self, fleet: Mapping[str, Node]) -> _Sorted:
        if (old := self._sorted).fleet is fleet:
            return old
        if fleet.keys() == old.fleet.keys():
            current = _Sorted(fleet, old.ids)
        else:
            current = _Sorted(fleet, sorted(fleet))
            for stubs in list(self._stubs.values()):
                for gone in old.fleet.keys() - fleet.keys():
                    stubs.pop(gone, None)
        self._sorted = current
        return current

    def _encode(self, fleet: Mapping[str, Node], ids: list[str], fields: Fields) -> bytes:
        stubs, parts = self._stubs.setdefault(fields, {}), []
        for name in ids:
            node, known = fleet[name], stubs.get(name)
            if known is None or known[0] is not node:
                known = stubs[name] = node, to_json(nodes.stub(node, resources=fields[0], os=fields[1]))
            parts.append(known[1])
        return b"[%b]" % b",".join(parts)
