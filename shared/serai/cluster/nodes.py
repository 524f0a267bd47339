"""Reporting, reading and changing nodes."""

import time
from collections.abc import Callable, Mapping

from serai.cluster.base import LARGE_BYTES, OperationsBase, operation, query
from serai.cluster.node_cache import NodeCache
from serai.cluster.results import NodeSnapshot
from serai.model.allocation import Allocation
from serai.model.event import Event
from serai.model.node import Drain, Node
from serai.model.problem import SeraiError, not_found
from serai.model.saved_fleet import SavedFleet
from serai.security.rules import READ_NODES, WRITE_NODES, in_some_namespace
from serai.security.visibility import visible_event, visible_occupant
from serai.store.admin import config
from serai.store.jobs import allocations
from serai.store.nodes import nodes, runner_presence
from serai.store.redis import keys
from serai.store.redis.transaction import retry_on_conflict

NODES_PER_PAGE = 50


class NodeOperations(OperationsBase):
    """A `node` is a name, an ID or the start of one."""

    @operation(WRITE_NODES, repeatable=True, cost="computes", max_bytes=LARGE_BYTES)
    def report_nodes(self, reported: list[Node], ttl_s: float | None = None) -> None:
        nodes.report(self._store, reported, ttl_s)

    @query(READ_NODES)
    def nodes(self) -> Mapping[str, Node]:
        """Every node, by ID."""
        return self._nodes()

    @query(in_some_namespace("register-job"))
    def lacks_driver(self, job: str, driver: str) -> bool:
        """Whether there are nodes, and none offers the driver. The job's own evaluation would tell as much."""
        self._require_on_job(job, "register-job")
        ids = self._store.names(keys.NODES, "")
        pages = (
            nodes.load(self._store, ids[start : start + NODES_PER_PAGE]) for start in range(0, len(ids), NODES_PER_PAGE)
        )
        return bool(ids) and not any(f"driver.{driver}" in node.attributes for page in pages for node in page.values())

    @query(READ_NODES)
    def node(self, node: str) -> Node:
        found = nodes.get(self._store, nodes.id_meant_by(self._store, node) or self._full_id(keys.NODES, "node", node))
        if found is None:
            raise not_found("node", node)
        return found

    @query(READ_NODES)
    def node_allocations(self, node: str) -> list[Allocation]:
        shown = self._namespace_filter("*", "read-job")
        return [each for each in allocations.on_node(self._store, self.node(node).id) if shown(each.namespace)]

    @query(READ_NODES)
    def node_history(self, node: str) -> list[Event]:
        history = nodes.history(self._store, self.node(node).id)
        return [event for each in history if (event := visible_event(self.rights, each))]

    @query(READ_NODES, cost="computes")
    def export_fleet(self) -> SavedFleet:
        by_id = self._nodes()
        return SavedFleet(
            saved_at=time.time(),
            nodes=sorted(by_id.values(), key=lambda node: (node.name, node.id)),
            allocations=tuple(
                visible_occupant(self.rights, each) for each in allocations.occupants(self._store, by_id)
            ),
            scheduler=config.scheduler(self._store),
        )

    @operation(WRITE_NODES, repeatable=True)
    def set_eligibility(self, node: str, eligible: bool) -> Node:
        def change(old: Node) -> Node:
            if eligible and old.drain:
                raise SeraiError(f'Node "{old.name}" is draining: end the drain to make it eligible.')
            return old.changed(eligible=eligible)

        return self._update_node(node, change)

    @operation(WRITE_NODES)
    def drain(self, node: str, deadline_s: float | None, ignore_system_jobs: bool) -> Node:
        now = time.time()
        deadline_at = None if deadline_s is None else now + deadline_s
        drain = Drain(started_at=now, deadline_at=deadline_at, ignore_system_jobs=ignore_system_jobs)
        return self._update_node(node, lambda old: old.changed(drain=drain, eligible=False))

    @operation(WRITE_NODES, repeatable=True)
    def end_drain(self, node: str, eligible: bool) -> Node:
        return self._update_node(node, lambda old: old.changed(drain=None, eligible=eligible))

    @operation(WRITE_NODES, repeatable=True)
    def apply_node_meta(self, node: str, meta: Mapping[str, str | None]) -> Node:
        return self._update_node(node, lambda old: old.changed(applied_meta={**old.applied_meta, **meta}))

    @operation(WRITE_NODES)
    def purge_node(self, node: str) -> None:
        retry_on_conflict(lambda: nodes.purge(self._store, self.node(node)))

    @operation(WRITE_NODES)
    def rejoin_node(self, node: str) -> Node:
        if not (found := self.node(node)).detached:
            raise SeraiError(f'Node "{found.name}" has no runner that refuses orders.')
        runner_presence.order_rejoin(self._store, found)
        return found

    def _update_node(self, node: str, change: Callable[[Node], Node]) -> Node:
        return nodes.update(self._store, self.node(node).id, change)

    def _nodes(self) -> Mapping[str, Node]:
        return nodes.load(self._store)

    def _fleet(self) -> NodeSnapshot:
        return NodeCache(self._store).current()
