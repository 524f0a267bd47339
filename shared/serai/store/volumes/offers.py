"""A node's record has an entry for each of its dynamic volumes, so that placement reads nothing else."""

from collections.abc import Iterable

from serai.model.node import HostVolume, Node
from serai.model.volume import DynamicVolume
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction


def offers_of(volumes: Iterable[DynamicVolume]) -> dict[str, HostVolume]:
    return {volume.name: volume.offer() for volume in volumes if not volume.deleting}


def dynamic_offers(node: Node) -> dict[str, HostVolume]:
    return {name: volume for name, volume in node.host_volumes.items() if volume.id}


def with_offers(node: Node, offers: dict[str, HostVolume]) -> Node:
    """The node with these dynamic volumes and no others. Each hides a volume of its name from the node's settings."""
    static = {name: volume for name, volume in node.host_volumes.items() if not volume.id}
    return node.changed(host_volumes=static | offers)


def left_behind(store: Store, transaction: Transaction, node_id: str) -> dict[str, HostVolume]:
    """The offers of a node that was purged and registers again. The transaction expects them to stay as they are."""
    if not (ids := store.call("SMEMBERS", keys.node_volumes(node_id))):
        return {}
    found = store.records(DynamicVolume, keys.VOLUMES, ids).values()
    for volume in found:
        transaction.expect_revision(keys.VOLUMES, volume.id, volume.revision)
    return offers_of(found)
