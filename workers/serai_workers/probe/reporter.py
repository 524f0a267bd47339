"""Keeping the store's record of this node current: a report when it changed, and heartbeats otherwise."""

import structlog

from serai.model.change import changes_between
from serai.model.node import Node
from serai.model.problem import SeraiError
from serai.store import nodes
from serai.store.connection import Store

BEATS_PER_TTL = 4
LONGEST_BEAT_S = 5
RETRY_S = 0.5

log = structlog.get_logger()


class Reporter:
    def __init__(self, store: Store, ttl_s: float) -> None:
        self._store, self._ttl_s = store, ttl_s
        self._reported: Node | None = None
        self._in_doubt = True
        self._connection = 0
        self.due_at = 0.0
        """When `tell` must be called again, even with the same node."""
        self._trouble = False

    def tell(self, node: Node, now: float) -> None:
        changed = self._in_doubt or node != self._reported
        if not changed and now < self.due_at:
            return
        try:
            if changed or not self._heartbeat(node):
                self._report(node)
        except SeraiError as error:
            if not self._trouble:
                log.warning("waiting for Redis", node=node.id, reason=str(error))
            self._trouble, self._in_doubt, self.due_at = True, True, now + RETRY_S
            return
        if self._trouble:
            log.info("Redis is back", node=node.id)
        self._trouble, self._in_doubt = False, False
        self.due_at = now + min(self._ttl_s / BEATS_PER_TTL, LONGEST_BEAT_S)

    def _heartbeat(self, node: Node) -> bool:
        # A new connection may lead to a Redis that has lost the last report.
        return nodes.heartbeat(self._store, node.id, self._ttl_s) and self._connection == self._store.connections_made

    def _report(self, node: Node) -> None:
        nodes.report(self._store, [node], self._ttl_s)
        before, self._reported, self._connection = self._reported, node, self._store.connections_made
        if before is None:
            log.info("node registered", node=node.id, name=node.name, attributes=len(node.attributes))
        for change in changes_between(before, node) if before else ():
            log.info("node changed", node=node.id, key=change.key.removeprefix("attr."), old=change.old, new=change.new)
        for note in node.notes:
            if not before or note not in before.notes:
                # Most machines lack Consul or Docker. Only losing something is worth a warning.
                say = log.warning if before and note.failed else log.info
                say(note.message, node=node.id, probe=note.probe)
