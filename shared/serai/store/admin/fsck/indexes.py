"""Compares the indexes with what the records imply, and gives the commands that repair each difference."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from serai.events.catalogue import (
    CollectToken,
    EvaluateJob,
    FollowDrain,
    LaunchPeriodicJob,
    NodeChanged,
    ReleaseJob,
    ValidateSubmission,
)
from serai.events.message import Message
from serai.model.allocation import Allocation, Usage
from serai.model.record import Record, job_key
from serai.model.stored_form import encode
from serai.store.admin.fsck import holds
from serai.store.admin.fsck.records import DumpedRecords
from serai.store.admin.fsck.volumes import corrected_nodes
from serai.store.jobs.submissions import RUNS_WAITING, WAITING, is_run
from serai.store.nodes.fleet import parse_usage
from serai.store.redis import keys
from serai.store.redis.connection import Command

_SETS = (
    *(keys.occupants, keys.node_allocations, keys.node_volumes),
    *(keys.job_allocations, keys.job_volume_claims, keys.watchers, keys.children),
    *(keys.awaited, keys.dependents, keys.started_runs),
)
_SORTED_SETS = (keys.job_evaluations, keys.pending_evaluations, keys.job_deployments, keys.held_runs)


class Repair(NamedTuple):
    message: str
    commands: Sequence[Command]


def repairs(records: DumpedRecords) -> Iterator[Repair]:
    of_nodes = _usage, _node_lookups, _volume_offers
    for check in (_memberships, *of_nodes, _token_lookups, _current_versions, _missing_messages, _orphans):
        yield from check(records)


def usage_of(occupants: Sequence[Allocation]) -> Usage:
    claims = [allocation.claim for allocation in occupants]
    return Usage(
        sum(claim.cpu_mhz for claim in claims),
        sum(claim.memory_mb for claim in claims),
        sum(claim.disk_mb for claim in claims),
        frozenset(token for claim in claims for token in claim.tokens()),
    )


def _members(records: DumpedRecords) -> dict[str, dict[str, int]]:
    """For each set and sorted set, its members, with the score for one that has to be added."""
    wanted: dict[str, dict[str, int]] = defaultdict(dict)
    for name, allocation in records.allocations.items():
        wanted[keys.job_allocations(allocation.job_key)][name] = 0
        wanted[keys.node_allocations(allocation.node_id)][name] = 0
        if allocation.live:
            wanted[keys.occupants(allocation.node_id)][name] = 0
    for name, evaluation in records.evaluations.items():
        wanted[keys.job_evaluations(evaluation.job_key)][name] = evaluation.revision
        if evaluation.status == "pending":
            wanted[keys.pending_evaluations(evaluation.job_key)][name] = evaluation.revision
    for name, deployment in records.deployments.items():
        wanted[keys.job_deployments(deployment.job_key)][name] = deployment.revision
    for job, state in records.states.items():
        for key in (*map(keys.watchers, state.watches), *[keys.BLOCKED] * bool(state.blocked_eval)):
            wanted[key][job] = 0
    for job, stored in records.jobs.items():
        if stored.parent_id:
            wanted[keys.children(job_key(stored.job.namespace, stored.parent_id))][job] = 0
    for name, volume in records.volumes.items():
        wanted[keys.node_volumes(volume.node_id)][name] = 0
    for name, claim in records.volume_claims.items():
        wanted[keys.job_volume_claims(claim.job_key)][name] = 0
    for key, member, score in holds.members(records):
        wanted[key][member] = score
    return wanted


def _memberships(records: DumpedRecords) -> Iterator[Repair]:
    wanted = _members(records)
    sorted_sets = tuple(family("") for family in _SORTED_SETS)
    families = (keys.BLOCKED, *sorted_sets, *(family("") for family in _SETS))
    for key in sorted({*wanted, *(key for key in records.dump if key.startswith(families))}):
        found, scored = set(records.contents(key)), key.startswith(sorted_sets)
        lacking, stray = wanted[key].keys() - found, found - wanted[key].keys()
        commands: list[Command] = [("ZREM" if scored else "SREM", key, name) for name in stray]
        commands += [("ZADD", key, wanted[key][name], name) if scored else ("SADD", key, name) for name in lacking]
        if commands:
            yield Repair(f"The index {key} lacks {len(lacking)} entries and has {len(stray)} too many.", commands)


def _usage(records: DumpedRecords) -> Iterator[Repair]:
    stored = records.contents(keys.USAGE)
    for node_id in sorted({*stored, *records.occupants}):
        usage = usage_of(records.occupants.get(node_id, ()))
        if parse_usage(stored.get(node_id)) != usage:
            text = "\t".join([*map(str, usage[:3]), *usage.held])
            commands: list[Command] = [
                ("HSET", keys.USAGE, node_id, text),
                ("ZADD", keys.USAGE_CHANGED, records.index + 1, node_id),
            ]
            yield Repair(f"The usage of node {node_id[:8]} is not the sum of its allocations.", commands)


def _node_lookups(records: DumpedRecords) -> Iterator[Repair]:
    names, revisions = records.contents(keys.NODE_NAMES), records.contents(keys.NODES_CHANGED)
    for node in records.nodes.values():
        if float(revisions.get(node.id, 0)) != node.revision:
            # A new revision, so that placement workers read the node again.
            revision, text = records.index + 1, records.contents(keys.NODES)[node.id]
            revised = text.replace(str(node.revision), str(revision), 1)
            commands: list[Command] = [
                ("HSET", keys.NODES, node.id, revised),
                ("ZADD", keys.NODES_CHANGED, revision, node.id),
            ]
            yield Repair(f'Node "{node.name}" is not listed at its revision.', commands)
        if names.get(node.name) not in records.nodes:
            yield Repair(
                f'Node "{node.name}" cannot be found by name.', [("HSET", keys.NODE_NAMES, node.name, node.id)]
            )


def encode_at(record: Record, revision: int) -> str:
    """The record as a repair stores it. A guard reads its first number as its revision."""
    return f'{{"revision":{revision},' + encode(record, {"revision"}).removeprefix("{")


def _volume_offers(records: DumpedRecords) -> Iterator[Repair]:
    revision = records.index + 1
    for node in corrected_nodes(records):
        text = encode_at(node, revision)
        commands: list[Command] = [("HSET", keys.NODES, node.id, text), ("ZADD", keys.NODES_CHANGED, revision, node.id)]
        yield Repair(f'Node "{node.name}" does not offer just the dynamic volumes that are on it.', commands)


def _token_lookups(records: DumpedRecords) -> Iterator[Repair]:
    found = records.contents(keys.ACL_SECRETS)
    wanted = {token.secret_digest: accessor_id for accessor_id, token in records.acl_tokens.items()}
    if found != wanted:
        commands: list[Command] = [("HSET", keys.ACL_SECRETS, *pair) for pair in wanted.items()]
        yield Repair(
            f"The index {keys.ACL_SECRETS} does not match the ACL tokens.", [("DEL", keys.ACL_SECRETS), *commands]
        )


def _missing_messages(records: DumpedRecords) -> Iterator[Repair]:
    def under(prefix: str) -> list[str]:
        return [key.removeprefix(prefix) for key in records.dump if key.startswith(prefix)]

    submitted = under(keys.submissions(""))
    work: set[Message] = {ValidateSubmission(job=job) for job in submitted}
    work |= {EvaluateJob(job=each.job_key) for each in records.evaluations.values() if each.status == "pending"}
    work |= {ReleaseJob(job=job) for job in holds.due_for_release(records)}
    work |= {NodeChanged(node_id=node_id) for node_id in under(keys.node_changes(""))}
    work |= {FollowDrain(node_id=node.id) for node in records.nodes.values() if node.drain}
    work |= {LaunchPeriodicJob(job=job) for job in records.contents(keys.LAUNCHES)}
    work |= {CollectToken(accessor_id=name) for name, token in records.acl_tokens.items() if token.expires_at}
    for name, item in sorted((message.queue, message.item) for message in work if not records.queued(message)):
        yield Repair(f"Work on {item} is missing from the {name} inbox.", [("ZADD", keys.inbox(name, "due"), 0, item)])
    runs = [is_run(text) for job in submitted for text in records.contents(keys.submissions(job))]
    for counter, waiting in ((WAITING, runs.count(False)), (RUNS_WAITING, runs.count(True))):
        if records.contents(keys.COUNTERS).get(counter, "0") != str(waiting):
            yield Repair("The count of waiting submissions is wrong.", [("HSET", keys.COUNTERS, counter, waiting)])


def _current_versions(records: DumpedRecords) -> Iterator[Repair]:
    for job, stored in records.jobs.items():
        if str(stored.version) not in records.contents(keys.versions(job)):
            copy = ("HSET", keys.versions(job), stored.version, records.contents(keys.JOBS)[job])
            yield Repair(f"The versions of {job} lack its current one.", [copy])


def _orphans(records: DumpedRecords) -> Iterator[Repair]:
    unanswered = records.contents(keys.RECEIPTS).keys() - records.contents(keys.VERDICTS).keys()
    listed = {job for job, name in records.contents(keys.QUEUED_JOBS).items() if name in unanswered}
    if unqueued := listed - holds.queued(records):
        yield Repair(
            f"{len(unqueued)} jobs are listed as queued, and have no submission.",
            [("HDEL", keys.QUEUED_JOBS, name) for name in unqueued],
        )
    of_allocations = ((keys.ALLOCATION_STATES, keys.ALLOCATIONS), (keys.TROUBLED, keys.ALLOCATIONS))
    of_jobs = ((keys.JOB_STATES, keys.JOBS), (keys.SCALING_EVENTS, keys.JOBS))
    for table, owners in (*of_allocations, *of_jobs):
        if stray := records.contents(table).keys() - records.contents(owners).keys():
            yield Repair(
                f"{len(stray)} records in {table} belong to nothing.", [("HDEL", table, name) for name in stray]
            )
