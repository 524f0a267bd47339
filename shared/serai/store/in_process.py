"""A store in this process's memory that holds a copy of a cluster, so that questions can be put to it with no Redis."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import fakeredis

from serai.model.cluster_copy import ClusterCopy
from serai.model.problem import SeraiError
from serai.model.record import Record
from serai.model.stored_form import encode
from serai.store.admin import config, dump
from serai.store.admin.fsck.indexes import usage_of
from serai.store.jobs import troubled
from serai.store.redis import keys
from serai.store.redis.connection import Command, Store
from serai.store.redis.round_trip import round_trip
from serai.store.redis.transaction import Transaction


class CopyStore(Store):
    """Every change of state is a script, and this store runs none."""

    def script(self, name: str, *args: Any, **options: Any) -> Any:
        raise SeraiError(f"This is a copy of the cluster at {self.address}, and cannot be changed.")

    def _send(self, commands: Iterable[Sequence[Any]]) -> list[Any]:
        # fakeredis takes time that grows with the square of what it is sent at once.
        return [round_trip(self.text.connection_pool, [command])[0] for command in commands]


def store_with(copy: ClusterCopy, address: str) -> Store:
    store = CopyStore(partial(fakeredis.FakeRedis, server=fakeredis.FakeServer()), address)
    store.batch(
        command for key, (kind, contents) in _dump(copy).items() for command in dump.writes(key, kind, contents)
    )
    store.batch(_troubled(copy))
    return store


def _dump(copy: ClusterCopy) -> dump.Dump:
    found: dump.Dump = {keys.INDEX: ("string", "1")}
    found |= {key: ("hash", contents) for key, contents in _hashes(copy) if contents}
    for kind, entries in (("set", _members(copy)), ("list", _histories(copy))):
        for key, member in entries:
            found.setdefault(key, (kind, []))[1].append(member)
    for key, member, score in _scored_members(copy):
        found.setdefault(key, ("zset", {}))[1][member] = score
    return found


def _troubled(copy: ClusterCopy) -> list[Command]:
    """The commands that index the allocations whose state shows trouble."""
    transaction = Transaction()
    for allocation in copy.allocations:
        troubled.index(transaction, allocation, allocation.state, allocation.state.modified_at)
    return [command for _, *command in transaction.payload()["steps"]]


def _texts(records: Mapping[str, Record]) -> dict[str, str]:
    return {name: encode(record, {"state"}) for name, record in records.items()}


def _hashes(copy: ClusterCopy) -> Iterator[tuple[str, dict[str, str]]]:
    yield keys.NODES, _texts({node.id: node for node in copy.nodes})
    # Of two nodes with one name, such as a machine before and after it was rebuilt, the name means the one that is up.
    yield keys.NODE_NAMES, {node.name: node.id for node in sorted(copy.nodes, key=lambda node: node.status == "ready")}
    yield keys.POOLS, _texts({pool.name: pool for pool in copy.pools})
    yield keys.CONFIG, _texts({config.SCHEDULER: copy.scheduler})
    current = {}
    for job, versions in copy.versions.items():
        texts = _texts({str(each.version): each for each in versions})
        current[job] = texts[str(versions[-1].version)]
        yield keys.versions(job), texts
    yield keys.JOBS, current
    yield keys.JOB_STATES, _texts(copy.states)
    yield keys.ALLOCATIONS, _texts({each.id: each for each in copy.allocations})
    yield keys.ALLOCATION_STATES, _texts({each.id: each.state for each in copy.allocations})
    yield keys.DEPLOYMENTS, _texts({each.id: each for each in copy.deployments})
    yield keys.EVALUATIONS, _texts({each.id: each for each in copy.evaluations})
    yield keys.VOLUME_CLAIMS, _texts({each.id: each for each in copy.volume_claims})
    occupants = defaultdict(list)
    for allocation in copy.allocations:
        if allocation.live:
            occupants[allocation.node_id].append(allocation)
    usages = {node_id: usage_of(live) for node_id, live in occupants.items()}
    yield keys.USAGE, {node_id: "\t".join([*map(str, used[:3]), *used.held]) for node_id, used in usages.items()}


def _members(copy: ClusterCopy) -> Iterator[tuple[str, str]]:
    for allocation in copy.allocations:
        yield keys.job_allocations(allocation.job_key), allocation.id
        yield keys.node_allocations(allocation.node_id), allocation.id
        if allocation.live:
            yield keys.occupants(allocation.node_id), allocation.id
    for job, state in copy.states.items():
        yield from ((keys.watchers(watch_key), job) for watch_key in state.watches)
        if state.blocked_eval:
            yield keys.BLOCKED, job
        if parent := copy.versions[job][-1].parent_key:
            yield keys.children(parent), job
    for claim in copy.volume_claims:
        yield keys.job_volume_claims(claim.job_key), claim.id


def _histories(copy: ClusterCopy) -> Iterator[tuple[str, str]]:
    for node_id, events in copy.node_histories.items():
        yield from ((keys.node_history(node_id), event.model_dump_json()) for event in reversed(events))


def _scored_members(copy: ClusterCopy) -> Iterator[tuple[str, str, int]]:
    yield from ((keys.NODES_CHANGED, node.id, 1) for node in copy.nodes)
    yield from ((keys.job_deployments(each.job_key), each.id, each.revision) for each in copy.deployments)
    yield from ((keys.job_evaluations(each.job_key), each.id, each.revision) for each in copy.evaluations)
