"""What the store says should run on one node."""

from collections.abc import Collection

from serai.model.allocation import Allocation
from serai.model.assignment import Assignments, StoreEvidence
from serai.model.record import new_id
from serai.model.server_facts import has_evicted_records
from serai.store.jobs import allocations
from serai.store.nodes.holders import NodeClaim
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import parse
from serai.store.redis.transaction import Transaction, commit


def load(
    store: Store, claim: NodeClaim, *, also: Collection[str], skip: Collection[str], live_only: bool = False
) -> Assignments:
    """The node's allocations but for those in `skip`. Those in `also` are looked up even if its index lacks them.

    With `live_only`, the index is that of the allocations which hold a claim.

    Only the machine that holds the node gets them: see `NodeClaim.take` for what another raises.
    """
    node_id = claim.node_id
    index = keys.occupants(node_id) if live_only else keys.node_allocations(node_id)
    cluster_id, holder, listed = store.batch(
        [("GET", keys.CLUSTER_ID), ("HGET", keys.NODE_HOLDERS, node_id), ("SMEMBERS", index)]
    )
    claim.confirm(holder)
    if cluster_id is None:
        transaction = Transaction()
        transaction.call("SET", keys.CLUSTER_ID, new_id(), "NX")
        commit(store, transaction)
        cluster_id = store.call("GET", keys.CLUSTER_ID) or ""
    texts = allocations.texts_of(store, list(set(listed).difference(skip).union(also)))
    found = parse(Allocation, keys.ALLOCATIONS, texts)
    own = {name: allocation for name, allocation in found.items() if allocation.node_id == node_id}
    unreadable = frozenset(texts.keys() - found.keys())
    return Assignments(cluster_id=cluster_id, listed=frozenset(listed), allocations=own, unreadable=unreadable)


def evidence(store: Store, node_id: str) -> StoreEvidence:
    """The signs of whether the store has lost data. Call it after `load`, so that it covers a loss during that read."""
    listed, rejoin, (cluster_id, epoch) = store.batch(
        [
            ("SMEMBERS", keys.node_allocations(node_id)),
            ("SISMEMBER", keys.REJOINING, node_id),
            ("MGET", keys.CLUSTER_ID, keys.EPOCH),
        ]
    )
    return StoreEvidence(
        cluster_id=cluster_id or "",
        epoch=epoch or "",
        evicting=has_evicted_records(store.info()),
        listed=frozenset(listed),
        rejoin=bool(rejoin),
    )
