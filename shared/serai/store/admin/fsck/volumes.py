"""Compares each node's entries for dynamic volumes with the volumes' own records."""

from collections import defaultdict
from collections.abc import Iterator

from serai.model.node import Node
from serai.model.volume import DynamicVolume
from serai.store.admin.fsck.records import DumpedRecords
from serai.store.volumes.offers import dynamic_offers, offers_of, with_offers


def corrected_nodes(records: DumpedRecords) -> Iterator[Node]:
    """The nodes that offer other dynamic volumes than the records give them, each as it should be."""
    by_node: defaultdict[str, list[DynamicVolume]] = defaultdict(list)
    for volume in records.volumes.values():
        by_node[volume.node_id].append(volume)
    for node in records.nodes.values():
        if dynamic_offers(node) != (wanted := offers_of(by_node[node.id])):
            yield with_offers(node, wanted)
