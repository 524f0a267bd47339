"""The records of dynamic host volumes. Each write changes the node's entry too, which wakes the jobs that wait."""

from collections.abc import Iterable

from serai.events.catalogue import EventType
from serai.model.allocation import Allocation, is_stopping
from serai.model.event import Event
from serai.model.node import Node
from serai.model.problem import SeraiError
from serai.model.volume import DynamicVolume
from serai.store.access.namespaces import NamespaceGate
from serai.store.jobs import allocations
from serai.store.nodes import nodes
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict
from serai.store.volumes import claims
from serai.store.volumes.offers import dynamic_offers, offers_of, with_offers


class NameTakenError(SeraiError):
    """The node has another volume of that name."""


def load(store: Store, volume_ids: Iterable[str] | None = None) -> list[DynamicVolume]:
    """The named volumes that exist, or all, each with its present state."""
    found = store.records(DynamicVolume, keys.VOLUMES, volume_ids).values()
    homes = nodes.load(store, {volume.node_id for volume in found})
    shown = (_with_state(volume, homes.get(volume.node_id)) for volume in found)
    return sorted(shown, key=lambda volume: (volume.namespace, volume.name, volume.id))


def _with_state(volume: DynamicVolume, node: Node | None) -> DynamicVolume:
    if node is None:
        return volume.changed(state="unavailable")
    return volume.changed(state="unavailable" if node.lost or volume.deleting else "ready", node_pool=node.node_pool)


def users(store: Store, volume: DynamicVolume) -> list[Allocation]:
    """The allocations that use the volume: those that are to run, and those that have yet to stop."""
    node = nodes.get(store, volume.node_id)
    return [
        each
        for each in allocations.on_node(store, volume.node_id)
        if any(use.id == volume.id for use in each.claim.volumes) and (each.live or is_stopping(each, node))
    ]


def check_namespace(store: Store, namespace: str) -> None:
    """Raises InputError if `put` would, for the lack of the namespace."""
    NamespaceGate(store, [namespace], None).admit(Transaction(), namespace)


def put(store: Store, volume: DynamicVolume) -> DynamicVolume:
    """Stores the volume, unless its record is no longer at its `revision`. Raises NameTakenError."""

    def attempt() -> None:
        transaction, node = Transaction(), nodes.get(store, volume.node_id)
        stored = store.record(DynamicVolume, keys.VOLUMES, volume.id)
        if (stored.revision if stored else 0) != volume.revision:
            raise SeraiError(f'The volume "{volume.name}" was changed or deleted meanwhile: try again.')
        if node and not volume.deleting and node.host_volumes.get(volume.name, volume).id != volume.id:
            raise NameTakenError(f'The node has another volume named "{volume.name}".')
        transaction.expect_revision(keys.VOLUMES, volume.id, volume.revision)
        transaction.put(keys.VOLUMES, {volume.id: volume})
        transaction.call("SADD", keys.node_volumes(volume.node_id), volume.id)
        if node:
            others = {name: each for name, each in dynamic_offers(node).items() if each.id != volume.id}
            nodes.write(transaction, node, with_offers(node, others | offers_of([volume])))
        else:
            transaction.expect_revision(keys.NODES, volume.node_id, 0)
        if not volume.deleting:
            NamespaceGate(store, [volume.namespace], None).admit(transaction, volume.namespace)
            transaction.log(_event(EventType.VOLUME_APPLIED, volume))
        commit(store, transaction)

    retry_on_conflict(attempt)
    return next(iter(load(store, [volume.id])), volume)


def delete(store: Store, volume: DynamicVolume) -> None:
    """Deletes the record of a volume that is `deleting`, and the claims on it."""

    def attempt() -> None:
        transaction = Transaction()
        if (stored := store.record(DynamicVolume, keys.VOLUMES, volume.id)) is None:
            return
        if not stored.deleting:
            raise SeraiError(f'The volume "{volume.name}" was created again meanwhile.')
        transaction.expect_revision(keys.VOLUMES, volume.id, stored.revision)
        transaction.call("HDEL", keys.VOLUMES, volume.id)
        transaction.call("SREM", keys.node_volumes(volume.node_id), volume.id)
        for claim in claims.load(store):
            if claim.volume_id == volume.id:
                claims.delete(transaction, claim)
        transaction.log(_event(EventType.VOLUME_DELETED, volume))
        commit(store, transaction)

    retry_on_conflict(attempt)


def _event(kind: EventType, volume: DynamicVolume) -> Event:
    data = {"volume": volume.id, "name": volume.name}
    return Event(type=kind, namespace=volume.namespace, node_id=volume.node_id, data=data)
