"""Which nodes have tasks that read a variable or a service, so that a change is told to those nodes alone."""

import json
from collections.abc import Collection

from serai.model.cluster_data import EVERYTHING, MAX_LEASE_S, topic
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction


def register(store: Store, node_id: str, topics: Collection[str], lease_s: float) -> None:
    """Has the node told of each change to the topics for that long. Call it before reading them, to miss none."""
    if topics:
        lease_ms = round(1000 * min(MAX_LEASE_S, max(0, lease_s)))
        store.script("readers", node_id, lease_ms, MAX_LEASE_S, json.dumps(list(map(keys.readers, topics))))


def variable_changed(transaction: Transaction, namespace: str, path: str) -> None:
    """Tells the readers of the variable, and of each list that it is in."""
    lists = (topic("variables", where, path[:length]) for where in (namespace, "*") for length in range(len(path) + 1))
    transaction.notify_readers([topic("variable", namespace, path), *lists])


def policies_changed(transaction: Transaction) -> None:
    """Has every reader read again, since its rights may have changed."""
    transaction.notify_readers([EVERYTHING])
