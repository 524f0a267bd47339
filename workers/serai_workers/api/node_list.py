"""The JSON of the node list, cached so that only the nodes that changed are encoded again."""

from collections.abc import Callable, Mapping
from functools import cached_property

from pydantic_core import to_json

from serai.model.node import Node
from serai_workers.api.http import paging
from serai_workers.api.http.queries import PagedQuery
from serai_workers.api.shapes import nodes


class _EncodedFleet:
    """The JSON of each node in one snapshot of the fleet."""

    def __init__(self, fleet: Mapping[str, Node], previous: "_EncodedFleet | None", resources: bool, os: bool) -> None:
        known, encoded = (previous.fleet, previous.stubs) if previous else ({}, {})
        self.fleet: Mapping[str, Node] = fleet
        self.ids: list[str] = previous.ids if previous and fleet.keys() == known.keys() else sorted(fleet)
        self.stubs: dict[str, bytes] = {
            name: encoded[name] if known.get(name) is node else to_json(nodes.stub(node, resources=resources, os=os))
            for name, node in fleet.items()
        }

    def join(self, ids: list[str]) -> bytes:
        return b"[%b]" % b",".join(map(self.stubs.__getitem__, ids))

    @cached_property
    def whole(self) -> bytes:
        return self.join(self.ids)


class NodeListCache:
    """The encoded list. Safe to share between threads: at worst, two of them encode the same change."""

    def __init__(self) -> None:
        self._encoded: dict[tuple[bool, bool], _EncodedFleet] = {}

    def page(
        self,
        fleet: Mapping[str, Node],
        query: PagedQuery,
        wanted: Callable[[Node], bool] | None = None,
        *,
        resources: bool = False,
        os: bool = False,
    ) -> paging.Page:
        encoded = self._encoded.get((resources, os))
        if encoded is None or encoded.fleet is not fleet:
            encoded = self._encoded[resources, os] = _EncodedFleet(fleet, encoded, resources, os)
        ids = [name for name in encoded.ids if wanted(fleet[name])] if wanted else encoded.ids
        shown, token = paging.select_page(ids, str, query, lambda name, _: nodes.node(fleet[name]))
        return paging.Page(encoded.whole if shown == encoded.ids else encoded.join(shown), token)
