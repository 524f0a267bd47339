"""Nodes: reports, heartbeats and operators' changes. Each write announces exactly what it changed."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence

from serai.model.change import AVAILABILITY, changes_between
from serai.model.event import Event
from serai.model.node import CLUSTER_FIELDS, Node
from serai.model.problem import NotFoundError
from serai.store import inbox, keys
from serai.store.connection import Store
from serai.store.membership import Memberships
from serai.store.transaction import ConflictError, Transaction, commit, commit_each, retrying

# How long a purged node stays in the list of changes, for workers' caches to learn that it is gone.
TOMBSTONE_S = 3600
# Without a runner, allocations count as healthy once placed, so no restart or upgrade of one may take this long.
RUNNER_SILENCE_S = 120

_EVENT_TYPES = {"attr": "attribute-change", "meta": "attribute-change", "resources": "capacity-change"}
_NAMESPACE = uuid.UUID("6f1c0b1e-5d0a-4c55-9d53-5e7a1c0de5a1")


def get(store: Store, node_id: str) -> Node | None:
    return store.record(Node, keys.NODES, node_id)


def load(store: Store, node_ids: Iterable[str] | None = None) -> dict[str, Node]:
    return store.records(Node, keys.NODES, node_ids)


def id_of(store: Store, name: str) -> str | None:
    found: str | None = store.call("HGET", keys.NODE_NAMES, name)
    return found


def history(store: Store, node_id: str) -> list[Event]:
    """Oldest first."""
    return [Event.model_validate_json(text) for text in store.call("LRANGE", keys.node_history(node_id), 0, -1)][::-1]


def write(transaction: Transaction, old: Node | None, new: Node) -> None:
    """Replaces `old`, as it was read, with `new`."""
    transaction.expect_revision(keys.NODES, new.id, old.revision if old else 0)
    if new == old:
        return
    transaction.put(keys.NODES, {new.id: new})
    transaction.stamp(keys.NODES_CHANGED, new.id)
    if old is None or old.name != new.name:
        transaction.call("HSET", keys.NODE_NAMES, new.name, new.id)
    if old is None:
        transaction.announce(AVAILABILITY, Event(type="node-registered", node=new.name, node_id=new.id))
        return
    for change in changes_between(old, new):
        event = Event(
            type=_EVENT_TYPES.get(change.key.partition(".")[0], "node-change"),
            node=new.name,
            node_id=new.id,
            key=change.key.removeprefix("attr.").removeprefix("resources."),
            old=change.old,
            new=change.new,
        )
        transaction.announce(change.watch_key, event)
    if new.drain and new.drain != old.drain:
        transaction.push(inbox.KEEPER, f"drain:{new.id}")
    if new.status == "down":
        transaction.push(inbox.KEEPER, f"forget:{new.id}", delay_s=1)


def report(store: Store, reported: Sequence[Node], ttl_s: float | None = None) -> list[Node]:
    """Adds or updates the nodes, as ready: by ID where they have one, else by name. Without `ttl_s` none expires."""
    known = store.fields((keys.NODE_NAMES, [node.name for node in reported if not node.id]))[0]
    waiting = {node.id or known.get(node.name) or str(uuid.uuid5(_NAMESPACE, node.name)): node for node in reported}
    written: dict[str, Node] = {}

    def attempt() -> None:
        stored, transactions = load(store, waiting), []
        pools = Memberships(store, (node.node_pool for node in waiting.values()))
        for node_id, node in waiting.items():
            old = stored.get(node_id)
            kept = old or Node(name=node.name, id=node_id, registered_at=time.time())
            written[node_id] = node.changed(status="ready", **{name: getattr(kept, name) for name in CLUSTER_FIELDS})
            transaction = Transaction()
            written[node_id] = pools.applied(transaction, written[node_id])
            write(transaction, old, written[node_id])
            if ttl_s is None:
                transaction.call("ZREM", keys.HEARTBEATS, node_id)
            else:
                transaction.schedule(keys.HEARTBEATS, node_id, ttl_s)
            if old and old.status == "down" and old.has_runner:
                transaction.schedule(keys.RUNNER_HEARTBEATS, node_id, RUNNER_SILENCE_S)
            transactions.append(transaction)
        for node_id, refusal in zip(list(waiting), commit_each(store, transactions), strict=True):
            if not refusal:
                del waiting[node_id]
        if waiting:
            raise ConflictError("Other writers keep changing these nodes; try again.")

    retrying(attempt)
    return list(written.values())


def heartbeat(store: Store, node_id: str, ttl_s: float) -> bool:
    """False if the node is unknown or was marked down, and so must be reported again."""
    transaction = Transaction()
    transaction.expect_member(keys.HEARTBEATS, node_id, True)
    transaction.schedule(keys.HEARTBEATS, node_id, ttl_s)
    return commit_each(store, [transaction]) == [""]


def update(store: Store, node_id: str, change: Callable[[Node], Node]) -> Node:
    """Stores `change(node)`. It is called again if the node changes meanwhile."""

    def attempt() -> Node:
        old = get(store, node_id)
        if old is None:
            raise NotFoundError(f'No node has the ID "{node_id}".')
        new, transaction = change(old), Transaction()
        write(transaction, old, new)
        commit(store, transaction)
        return new

    return retrying(attempt)


def mark_silent_down(store: Store, now_ms: int, limit: int = 1000) -> list[Node]:
    """Marks down the nodes whose heartbeat was overdue at that time on Redis's clock, and returns them."""
    overdue = store.call("ZRANGEBYSCORE", keys.HEARTBEATS, "-inf", now_ms, "LIMIT", 0, limit)
    silent = list(load(store, overdue).values())
    transactions = []
    for node in silent:
        transaction = Transaction()
        transaction.expect_overdue(keys.HEARTBEATS, node.id)
        transaction.call("ZREM", keys.HEARTBEATS, node.id)
        write(transaction, node, node.changed(status="down"))
        transactions.append(transaction)
    return [node for node, refusal in zip(silent, commit_each(store, transactions), strict=True) if not refusal]


def purge(store: Store, node: Node) -> None:
    """Forgets the node, as it was read. Its allocations are lost, and placed elsewhere."""
    transaction = Transaction()
    transaction.expect_revision(keys.NODES, node.id, node.revision)
    transaction.call("HDEL", keys.NODES, node.id)
    transaction.call("HDEL", keys.SYSCTL_REPORTS, node.id)
    transaction.call("SREM", keys.appliers(node.node_pool), node.id)
    transaction.call("ZREM", keys.HEARTBEATS, node.id)
    transaction.call("ZREM", keys.RUNNER_HEARTBEATS, node.id)
    if id_of(store, node.name) == node.id:
        transaction.call("HDEL", keys.NODE_NAMES, node.name)
    transaction.stamp(keys.NODES_CHANGED, node.id)
    transaction.announce(AVAILABILITY, Event(type="node-purged", node=node.name, node_id=node.id))
    transaction.call("DEL", keys.node_history(node.id))
    transaction.push(inbox.KEEPER, f"tombstone:{node.id}", delay_s=TOMBSTONE_S)
    commit(store, transaction)
