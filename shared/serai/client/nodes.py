"""Reporting, reading and changing nodes."""

from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from serai.client.base import ClientBase
from serai.model.allocation import Allocation
from serai.model.event import Event
from serai.model.node import Node
from serai.model.problem import SeraiError
from serai.model.rehearsal import DEFAULT_DRAIN_DEADLINE_S, Scenario
from serai.model.stored_form import decode, first_error

_MOST_HARMS = 5


def _validated(node: Node) -> Node:
    """The node as it will be read back. `changed` and `model_copy` validate nothing, so it may be invalid."""
    try:
        return decode(Node, node.model_dump_json(exclude_defaults=True, warnings=False))
    except ValidationError as error:
        raise SeraiError(f'Node "{node.name}" is not valid, so no node was reported: {first_error(error)}.') from None


class NodeCalls(ClientBase):
    def report_nodes(self, nodes: Iterable[Node], ttl_s: float | None = None) -> None:
        """Adds or updates nodes by name, with the events that a probe would send.

        With `ttl_s`, a node that is not reported again within that time goes down.
        """
        self._cluster.report_nodes(list(map(_validated, nodes)), ttl_s)

    def nodes(self) -> list[Node]:
        """Every node, sorted by name."""
        return sorted(self._cluster.nodes().values(), key=lambda node: (node.name, node.id))

    def node(self, node: str) -> Node:
        """The node with that name or ID."""
        return self._cluster.node(node)

    def node_allocations(self, node: str) -> list[Allocation]:
        return self._cluster.node_allocations(node)

    def node_history(self, node: str) -> list[Event]:
        """The node's latest changes, oldest first."""
        return self._cluster.node_history(node)

    def set_eligibility(self, node: str, eligible: bool) -> Node:
        """Sets whether the node takes new allocations. It keeps those that it has either way."""
        return self._cluster.set_eligibility(node, eligible)

    def drain(
        self,
        node: str,
        *,
        deadline_s: float | None = DEFAULT_DRAIN_DEADLINE_S,
        ignore_system_jobs: bool = False,
        safe: bool = False,
    ) -> Node:
        """Moves the node's allocations elsewhere; whatever is left at the deadline is stopped. It ends ineligible.

        With `safe`, the drain is rehearsed first. If that finds harm, nothing is changed, and SeraiError says what.
        """
        if safe:
            found = self.node(node)
            scenario = Scenario.checked(drain=(found.id,), deadline_s=deadline_s, ignore_system_jobs=ignore_system_jobs)
            if (rehearsal := self._cluster.rehearse(scenario)).harmful:
                raise SeraiError(
                    f'Node "{found.name}" was not drained, since {"; ".join(rehearsal.harms(_MOST_HARMS))}.'
                )
            node = found.id
        return self._cluster.drain(node, deadline_s, ignore_system_jobs)

    def end_drain(self, node: str, *, eligible: bool = True) -> Node:
        return self._cluster.end_drain(node, eligible)

    def apply_node_meta(self, node: str, meta: Mapping[str, str | None]) -> Node:
        """Sets meta over what the node reports. None unsets a key."""
        return self._cluster.apply_node_meta(node, Node(name="-", applied_meta=dict(meta)).applied_meta)

    def purge_node(self, node: str) -> None:
        """Forgets the node, and places its allocations elsewhere. A probe that still runs will register it anew."""
        self._cluster.purge_node(node)

    def rejoin_node(self, node: str) -> Node:
        """Has a detached runner trust this store again. It then stops every task that the store does not list."""
        return self._cluster.rejoin_node(node)
