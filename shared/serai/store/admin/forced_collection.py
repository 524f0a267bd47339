"""Garbage collection on request, which deletes what is finished whatever its age."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from serai.model.allocation import is_stopping
from serai.model.upkeep import Collected
from serai.scheduling.reconcile.garbage_collection import ALLOCATIONS_AT_ONCE, Retention
from serai.store.admin import collection
from serai.store.jobs import allocations, views
from serai.store.nodes import nodes
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.failures import UnreadableError, warn_unreadable
from serai.store.redis.transaction import ConflictError, Transaction, commit

JOBS_AT_ONCE = 100
_KEEP_NOTHING = Retention(finished_s=0, dead_job_s=0)


def collect(store: Store) -> Collected:
    """Whatever changes meanwhile is left to the keeper."""
    # A child's key starts with its parent's, and the parent can go only after it.
    names, counts = store.names(keys.JOBS, "")[::-1], Counter[str]()
    for start in range(0, len(names), JOBS_AT_ONCE):
        batch: Sequence[str] = names[start : start + JOBS_AT_ONCE]
        while batch:
            batch = _collect_jobs(store, batch, counts)
    return Collected(**counts, nodes=_purge_down_nodes(store))


def _collect_jobs(store: Store, names: Sequence[str], counts: Counter[str]) -> list[str]:
    """Returns those that have more than one transaction could delete."""
    snapshots = views.load(store, names, on_unreadable=lambda _, error: warn_unreadable(error)).values()
    stopped = {each.node_id for job in snapshots for each in job.view.allocations if each.desired_status != "run"}
    hosts, unfinished = nodes.load(store, stopped), []
    for snapshot in snapshots:
        # Age is all that otherwise keeps an allocation on record until its runner has ended its tasks.
        if any(is_stopping(each, hosts.get(each.node_id)) for each in snapshot.view.allocations):
            continue
        with suppress(ConflictError, UnreadableError):
            transaction = Transaction()
            garbage = collection.collect_job(store, transaction, snapshot, _KEEP_NOTHING, time.time())
            transaction.advance_index()
            kinds = ("versions", "evaluations", "allocations", "deployments")
            found = +Counter({kind: len(getattr(garbage, kind)) for kind in kinds} | {"jobs": int(garbage.job)})
            if found:
                commit(store, transaction)
                counts.update(found)
            if len(garbage.allocations) == ALLOCATIONS_AT_ONCE and not garbage.job:
                unfinished.append(snapshot.key)
    return unfinished


def _purge_down_nodes(store: Store) -> int:
    """Leaves a node whose allocations may still run, as those with a `disconnect` block do."""
    down = [node for node in nodes.load(store).values() if node.status == "down"]
    in_use = {each.node_id for each in allocations.occupants(store, [node.id for node in down])}
    purged = 0
    for node in down:
        if node.id not in in_use:
            with suppress(ConflictError):
                nodes.purge(store, node, revoke=False)
                purged += 1
    return purged
