"""Each node's latest sample of CPU and memory. It is no record: it has no event, moves no index, and expires."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError

from serai.model.allocation import Allocation
from serai.model.usage import NodeSample
from serai.store.redis import keys
from serai.store.redis.connection import Store

INTERVALS_UNTIL_STALE = 3
NODES_PER_COMMAND = 500


def put(store: Store, node_id: str, sample: NodeSample) -> None:
    """A full Redis takes it too, or a joined machine would back off, and hold back its heartbeats as well."""
    life_ms = math.ceil(1000 * INTERVALS_UNTIL_STALE * sample.interval_s)
    command = ["SET", keys.usage_sample(node_id), sample.model_dump_json(), "PX", str(life_ms)]
    store.script("transient", json.dumps([command]))


def load(store: Store, node_ids: Sequence[str]) -> dict[str, NodeSample]:
    """The samples of those of the nodes that have a fresh one."""
    found = {}
    for start in range(0, len(node_ids), NODES_PER_COMMAND):
        part = node_ids[start : start + NODES_PER_COMMAND]
        for node_id, text in zip(part, store.call("MGET", *map(keys.usage_sample, part)), strict=True):
            if text is not None:
                with suppress(ValidationError):  # A newer release wrote it.
                    found[node_id] = NodeSample.model_validate_json(text)
    return found


def only_own(store: Store, node_id: str, sample: NodeSample) -> NodeSample:
    """The sample without the allocations that are not the node's, or that it gives to another job or group."""
    if not sample.allocations:
        return sample
    own = {
        name: sample.allocations[name]
        for name, each in store.records(Allocation, keys.ALLOCATIONS, sample.allocations).items()
        if each.node_id == node_id and sample.allocations[name][:3] == (each.namespace, each.job_id, each.group)
    }
    return sample.changed(allocations=own)
