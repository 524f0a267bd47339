"""Nodes: reports, heartbeats and operators' changes. Each write logs an event for every difference that it makes."""

import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence

from pydantic import ValidationError

from serai.events.catalogue import DeleteTombstone, EventType, FollowDrain, PurgeDownNode
from serai.events.node_changes import AVAILABILITY, changes_between
from serai.model.event import Event
from serai.model.node import CLUSTER_FIELDS, Node, Note, RunnerTrouble
from serai.model.problem import NotFoundError
from serai.model.stored_form import decode, encode, first_error, salvage
from serai.store.admin.events import parse_event
from serai.store.nodes import credentials
from serai.store.nodes.holders import NodeClaim
from serai.store.nodes.pool_membership import PoolSettings
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.failures import UnreadableError, warn_unreadable
from serai.store.redis.parsing import parse
from serai.store.redis.transaction import (
    ConflictError,
    Transaction,
    commit,
    commit_each,
    retry_on_conflict,
    revision_of,
)
from serai.store.volumes import offers

# How long a purged node stays in the list of changes, for workers' caches to learn that it is gone.
TOMBSTONE_S = 3600
OVERDUE_BATCH_SIZE = 1000

_EVENT_TYPES = {
    "attr": EventType.ATTRIBUTE_CHANGE,
    "meta": EventType.ATTRIBUTE_CHANGE,
    "resources": EventType.CAPACITY_CHANGE,
}
_REPORTED_FIELDS = Node.model_fields.keys() - {*CLUSTER_FIELDS, "status"}
_NAMESPACE = uuid.UUID("6f1c0b1e-5d0a-4c55-9d53-5e7a1c0de5a1")


def get(store: Store, node_id: str) -> Node | None:
    return load(store, [node_id]).get(node_id)


def load(store: Store, node_ids: Iterable[str] | None = None) -> dict[str, Node]:
    wanted = store.call("HKEYS", keys.NODES) if node_ids is None else list(node_ids)
    return parse_nodes(*store.fields((keys.NODES, wanted), (keys.RUNNER_TROUBLES, wanted)))


def parse_nodes(texts: Mapping[str, str], troubles: Mapping[str, str]) -> dict[str, Node]:
    """Parses nodes, each with its runner's trouble, which is stored apart.

    One that cannot be read in full keeps its allocations, and takes no new ones until it is reported again.
    """
    found = {}
    for node_id, text in texts.items():
        try:
            found[node_id] = decode(Node, text)
        except ValidationError as error:
            warn_unreadable(UnreadableError(keys.NODES, node_id, first_error(error)))
            node = salvage(Node, text, error, id=node_id, name=node_id, revision=revision_of(text))
            note = Note(
                probe="record", message=f"its record cannot be read ({first_error(error)})", blocks_placement=True
            )
            found[node_id] = node.changed(notes=(*node.notes, note))
    # A runner of the first release comes back without clearing its trouble.
    for node_id, trouble in parse(RunnerTrouble, keys.RUNNER_TROUBLES, troubles).items():
        if node_id in found and not found[node_id].has_runner:
            found[node_id] = found[node_id].changed(runner_trouble=trouble)
    return found


def id_of(store: Store, name: str) -> str | None:
    found: str | None = store.call("HGET", keys.NODE_NAMES, name)
    return found


def id_meant_by(store: Store, name: str) -> str | None:
    """As `id_of`, but None for a name that is a node's ID or short ID too.

    A machine chooses its own name, and must not get the drain or the purge that is meant for another.
    """
    named = id_of(store, name)
    looks_like_id = named and re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f-]*)?", name)
    return None if looks_like_id and store.names(keys.NODES, name) else named


def history(store: Store, node_id: str) -> list[Event]:
    """The node's latest events, oldest first."""
    return [parse_event(text) for text in store.call("LRANGE", keys.node_history(node_id), 0, -1)][::-1]


def write(transaction: Transaction, old: Node | None, new: Node) -> None:
    """Stores `new`, and tells placement of each difference from `old`. Refused if the node has changed meanwhile."""
    transaction.expect_revision(keys.NODES, new.id, old.revision if old else 0)
    if new == old:
        return
    transaction.put(keys.NODES, {new.id: new})
    transaction.add_at_revision(keys.NODES_CHANGED, new.id)
    if new.runner_trouble:
        transaction.call("HSET", keys.RUNNER_TROUBLES, new.id, encode(new.runner_trouble))
    elif old and old.runner_trouble:
        transaction.call("HDEL", keys.RUNNER_TROUBLES, new.id)
    if old is None or old.name != new.name:
        transaction.call("HSET", keys.NODE_NAMES, new.name, new.id)
    if old is None:
        transaction.log_node_change(AVAILABILITY, Event(type=EventType.NODE_REGISTERED, node=new.name, node_id=new.id))
        return
    for change in changes_between(old, new):
        event = Event(
            type=_EVENT_TYPES.get(change.key.partition(".")[0], EventType.NODE_CHANGE),
            node=new.name,
            node_id=new.id,
            key=change.key.removeprefix("attr.").removeprefix("resources."),
            old=change.old,
            new=change.new,
        )
        transaction.log_node_change(change.watch_key, event)
    if new.drain and new.drain != old.drain:
        transaction.send(FollowDrain(node_id=new.id))
    if new.status == "down":
        transaction.send(PurgeDownNode(node_id=new.id), delay_s=1)


def report(store: Store, reported: Sequence[Node], ttl_s: float | None = None) -> list[Node]:
    """Adds or updates the nodes, as ready: by ID where they have one, else by name. Without `ttl_s` none expires."""
    known = store.fields((keys.NODE_NAMES, [node.name for node in reported if not node.id]))[0]
    waiting = {node.id or known.get(node.name) or str(uuid.uuid5(_NAMESPACE, node.name)): node for node in reported}
    written: dict[str, Node] = {}

    def attempt() -> None:
        stored, transactions = load(store, waiting), []
        any_volume = len(stored) < len(waiting) and store.call("EXISTS", keys.VOLUMES)
        pools = PoolSettings(store, (node.node_pool for node in waiting.values()))
        for node_id, node in waiting.items():
            old, transaction = stored.get(node_id), Transaction()
            kept = old or _joining(node_id, node.name)
            if old is None and any_volume:
                kept = kept.changed(host_volumes=offers.left_behind(store, transaction, node_id))
            written[node_id] = pools.applied(transaction, _as_reported(kept, node))
            write(transaction, old, written[node_id])
            if ttl_s is None:
                transaction.call("ZREM", keys.HEARTBEATS, node_id)
            else:
                transaction.schedule(keys.HEARTBEATS, node_id, ttl_s)
            transactions.append(transaction)
        for node_id, refusal in zip(list(waiting), commit_each(store, transactions), strict=True):
            if not refusal:
                del waiting[node_id]
        if waiting:
            raise ConflictError("Other writers keep changing these nodes; try again.")

    retry_on_conflict(attempt)
    return list(written.values())


def register(store: Store, claim: NodeClaim, node: Node, *, expects_runner: bool) -> None:
    """Adds or updates a probe's own node, as ready. Raises what `NodeClaim.take` and `NodeClaim.take_name` do.

    `expects_runner` says that the machine has had a runner, so that a node which is new here waits for it.
    """

    def attempt() -> None:
        claim.take()
        old, transaction = get(store, node.id), Transaction()
        claim.renew(transaction)
        claim.on_register(transaction, node)
        # Nodes that shared a name before it was refused keep it for as long as they stay up.
        if old is None or old.name != node.name or old.status == "down":
            named = id_of(store, node.name)
            transaction.expect_value(keys.NODE_NAMES, node.name, named or "")
            claim.take_name(transaction, node.name, get(store, named) if named else None)
        kept = old or _joining(node.id, node.name)
        if old is None:
            transaction.notify_node(node.id)  # Its runner may be waiting for this.
            kept = kept.changed(host_volumes=offers.left_behind(store, transaction, node.id))
        if old is None and expects_runner:
            kept = kept.changed(runner_trouble=RunnerTrouble(status="silent", since=kept.registered_at))
            transaction.schedule(keys.SILENT_RUNNERS, node.id)
        if old and old.status == "down" and old.has_runner:
            # The first release stopped timing the runner of a node that was down.
            transaction.schedule(keys.RUNNER_HEARTBEATS, node.id, claim.ttl_s)
        write(transaction, old, PoolSettings(store, [node.node_pool]).applied(transaction, _as_reported(kept, node)))
        transaction.schedule(keys.HEARTBEATS, node.id, claim.ttl_s)
        commit(store, transaction)

    retry_on_conflict(attempt)


def _joining(node_id: str, name: str) -> Node:
    return Node(name=name, id=node_id, registered_at=time.time())


def _as_reported(stored: Node, reported: Node) -> Node:
    """The stored node with what a report says of it.

    Its dynamic volumes, and the fields that only a newer release knows, stay as they are.
    """
    if stored.host_volumes or reported.host_volumes:
        reported = offers.with_offers(reported, offers.dynamic_offers(stored))
    return stored.changed(**{name: getattr(reported, name) for name in _REPORTED_FIELDS}, status="ready")


def heartbeat(store: Store, claim: NodeClaim) -> bool:
    """Keeps the node ready. Returns False if it must register again: it is unknown, down or another machine's."""
    transaction = Transaction()
    claim.renew(transaction)
    transaction.expect_member(keys.HEARTBEATS, claim.node_id, True)
    transaction.expect_field(keys.NODES, claim.node_id)
    transaction.schedule(keys.HEARTBEATS, claim.node_id, claim.ttl_s)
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

    return retry_on_conflict(attempt)


def mark_silent_down(store: Store, now_ms: int) -> list[Node]:
    """Marks down the nodes whose heartbeat was overdue at that time on Redis's clock, and returns them."""
    return change_overdue(store, keys.HEARTBEATS, now_ms, lambda transaction, node: node.changed(status="down"))


def change_overdue(store: Store, table: str, due_ms: int, change: Callable[[Transaction, Node], Node]) -> list[Node]:
    """Takes the nodes that were due by then out of a sorted set, and stores `change` of each. Returns those changed."""
    overdue = store.call("ZRANGEBYSCORE", table, "-inf", due_ms, "LIMIT", 0, OVERDUE_BATCH_SIZE)
    stored, transactions, changed = load(store, overdue), [], []
    for node_id in overdue:
        old, transaction = stored.get(node_id), Transaction()
        transaction.expect_overdue(table, node_id)
        transaction.call("ZREM", table, node_id)
        new = old and change(transaction, old)
        if old and new:
            write(transaction, old, new)
        transactions.append(transaction)
        changed.append(new if new != old else None)
    refusals = commit_each(store, transactions)
    return [node for node, refusal in zip(changed, refusals, strict=True) if node and not refusal]


def purge(store: Store, node: Node, *, revoke: bool = True) -> None:
    """Deletes the node, unless it has changed since it was read. Its allocations are lost, and placed elsewhere.

    Without `revoke`, a machine that has joined with a token keeps its credential, and can register again.
    """
    transaction = Transaction()
    if revoke and (credential := credentials.load(store, [node.id]).get(node.id)):
        credentials.revoke(transaction, credential, time.time())
    transaction.expect_revision(keys.NODES, node.id, node.revision)
    for table in (keys.NODES, keys.RUNNER_TROUBLES, keys.NODE_HOLDERS, keys.SYSCTL_REPORTS):
        transaction.call("HDEL", table, node.id)
    transaction.call("SREM", keys.appliers(node.node_pool), node.id)
    transaction.call("SREM", keys.REJOINING, node.id)
    for table in (keys.HEARTBEATS, keys.RUNNER_HEARTBEATS, keys.HOLDER_HEARTBEATS, keys.SILENT_RUNNERS):
        transaction.call("ZREM", table, node.id)
    if id_of(store, node.name) == node.id:
        transaction.call("HDEL", keys.NODE_NAMES, node.name)
    transaction.add_at_revision(keys.NODES_CHANGED, node.id)
    transaction.log_node_change(AVAILABILITY, Event(type=EventType.NODE_PURGED, node=node.name, node_id=node.id))
    transaction.call("DEL", keys.node_history(node.id))
    transaction.send(DeleteTombstone(node_id=node.id), delay_s=TOMBSTONE_S)
    commit(store, transaction)
