"""Copies from a Nomad all that its scheduler decides on. No variable is read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from serai.events.node_changes import AVAILABILITY
from serai.model.allocation import Allocation
from serai.model.cluster_copy import ClusterCopy
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.node import Node
from serai.model.record import job_key
from serai.model.stored_job import GroupSummary, JobState, StoredJob
from serai.model.volume import VolumeClaim, claims_made_by
from serai.nomad import jobs, nodes
from serai.nomad.allocations import allocation_of, deployment_of, evaluation_of, reason_for_stop
from serai.nomad.api import Json, segment
from serai.nomad.reader import NomadReader

Versions = Mapping[str, Sequence[StoredJob]]


def copy_cluster(reader: NomadReader) -> ClusterCopy:
    """Nomad cannot be read at one instant. Allocations come first, so that the versions which they run are found."""
    with reader.expecting_nomad():
        if reader.namespaces and reader.node_stubs is None:
            raise reader.denial("nodes", 'node { policy = "read" }')
        placed = read_allocations(reader)
        stubs = {key_of(stub): stub for stub in reader.in_namespaces("jobs", "jobs")}
        # Without the right to list jobs, a token may still read those that it knows of.
        named = {job_key(each["Namespace"], each["JobID"]): each | {"ID": each["JobID"]} for each in placed}
        histories = [each["Versions"][::-1] for each in reader.jobs((named | stubs).values(), "/versions")]
        versions = _versions(reader, histories)
        found_nodes = reader.nodes()
        fleet = read_fleet(reader, found_nodes, with_volumes=any(_has_volumes(each[-1]) for each in versions.values()))
        pools = reader.converted("pool", nodes.pool_of, reader.pools(node.node_pool for node in fleet.values()))
        deployments = reader.converted("deployment", deployment_of, reader.in_namespaces("deployments", "deployments"))
        deployments.sort(key=lambda each: each.revision)
        waiting = reader.in_namespaces("evaluations", "evaluations", status="blocked")
        blocked = reader.converted("evaluation", evaluation_of, waiting)
        drains = {each["ID"]: nodes.drains_began(each) for each in found_nodes}
        allocations = _linked(converted_allocations(reader, placed, versions, fleet), versions, deployments, drains)
        return ClusterCopy(
            nodes=list(fleet.values()),
            node_histories={each["ID"]: nodes.history_of(each) for each in found_nodes},
            pools=[pool for pool in pools if pool.name != "all"],
            scheduler=nodes.scheduler_of(reader.scheduler(), pools),
            versions=versions,
            states=dict(_states(histories, stubs, versions, deployments, blocked)),
            allocations=allocations,
            deployments=deployments,
            evaluations=blocked,
            volume_claims=_volume_claims(reader, allocations),
        )


def key_of(job: Json) -> str:
    return job_key(job["Namespace"], job["ID"])


def read_allocations(reader: NomadReader, *, task_states: bool = True) -> list[Json]:
    return reader.in_namespaces("allocations", "allocations", resources="true", task_states=str(task_states).lower())


def read_fleet(reader: NomadReader, found: Sequence[Json], *, with_volumes: bool) -> dict[str, Node]:
    """The nodes by ID. Without `with_volumes`, a dynamic host volume counts as one that any job may use."""
    volumes = []
    if with_volumes and any(each.get("ID") for node in found for each in (node.get("HostVolumes") or {}).values()):
        stubs = reader.in_namespaces("host volumes", "volumes", type="host")
        wanted = [(stub["Name"], f"volume/host/{segment(stub['ID'])}", stub["Namespace"]) for stub in stubs]
        volumes = reader.details("host volume", wanted)
    for node in found:
        if node.get("NodeMaxAllocs"):
            reader.leave_out("the node_max_allocs of {}", node["Name"], "serai's scheduler has no such limit")
    convert = partial(nodes.node_of, volumes={each["ID"]: each for each in volumes})
    return {node.id: node for node in reader.converted("node", convert, found)}


def converted_allocations(
    reader: NomadReader, placed: Iterable[Json], versions: Versions, fleet: Mapping[str, Node]
) -> list[Allocation]:
    by_version = {(key, each.version): each.job for key, stored in versions.items() for each in stored}

    def convert(found: Json) -> Allocation:
        job = by_version.get((job_key(found["Namespace"], found["JobID"]), found["JobVersion"]))
        return allocation_of(found, job.group(found["TaskGroup"]) if job else None, fleet.get(found["NodeID"]))

    return reader.converted("allocation", convert, placed)


def _has_volumes(stored: StoredJob) -> bool:
    return any(group.volumes for group in stored.job.groups)


def _versions(reader: NomadReader, histories: Iterable[list[Json]]) -> dict[str, list[StoredJob]]:
    found = {}
    for history in histories:
        if current := reader.converted("job", jobs.as_stored, history[-1:]):
            found[current[0].key] = reader.converted("an older version of job", jobs.as_stored, history[:-1]) + current
            if jobs.uses_csi(history[-1]) and not current[0].stop:
                cause = "serai does not know on which nodes they can be mounted, and assumes any"
                reader.leave_out("the CSI volumes of {}", current[0].key, cause)
    return found


def _linked(
    allocations: list[Allocation],
    versions: Versions,
    deployments: Sequence[Deployment],
    drains: Mapping[str, Sequence[float]],
) -> list[Allocation]:
    """With the fields that Nomad's list leaves out, and that other records imply."""
    previous = {each.next_id: each.id for each in allocations}
    rollouts = {(each.job_key, each.job_version, group): each.id for each in deployments for group in each.groups}
    return [
        each.changed(
            desired_description=reason_for_stop(each, versions.get(each.job_key, ()), drains.get(each.node_id, ())),
            previous_id=previous.get(each.id, ""),
            deployment_id=rollouts.get((each.job_key, each.job_version, each.group), ""),
            priority=versions[each.job_key][-1].job.priority if each.job_key in versions else each.priority,
        )
        for each in allocations
    ]


def _states(
    histories: Iterable[list[Json]],
    stubs: Mapping[str, Json],
    versions: Versions,
    deployments: Sequence[Deployment],
    blocked: Iterable[Evaluation],
) -> Iterator[tuple[str, JobState]]:
    latest, waiting = {each.job_key: each.id for each in deployments}, {each.job_key: each for each in blocked}
    for history in histories:
        if (key := key_of(history[-1])) not in versions:
            continue
        stored, stub, evaluation = versions[key][-1], stubs.get(key, history[-1]), waiting.get(key)
        counts = ((stub.get("JobSummary") or {}).get("Summary") or {}).items()
        summary = {name: GroupSummary(**{k.lower(): v for k, v in group.items()}) for name, group in counts}
        active = not stored.stop and stub["Status"] != "dead"
        # A system job waits without a blocked evaluation.
        queued = active and stored.job.is_system and any(group.queued for group in summary.values())
        yield (
            key,
            JobState(
                status=stub["Status"],
                summary=summary,
                job_revision=stored.revision,
                priority=stored.job.priority,
                blocked_eval=evaluation.id if evaluation else "queued" * queued,
                blocked_since=evaluation.created_at if evaluation else stored.submitted_at * queued,
                deployment_id=latest.get(key, ""),
                watches=(AVAILABILITY,) if evaluation or (active and stored.job.is_system) else (),
                stable_versions=tuple(each["Version"] for each in history if each.get("Stable")),
                revision=1,
            ),
        )


def _volume_claims(reader: NomadReader, allocations: Iterable[Allocation]) -> list[VolumeClaim]:
    """Nomad names the allocation that made a claim, and the allocation says which copy that is and where."""
    oldest_first = sorted((each for each in allocations if each.claim.volumes), key=lambda each: each.created_at)
    if not (made := {claim.id: claim for each in oldest_first for claim in claims_made_by(each)}):
        return []
    held = {each["VolumeID"]: each["ID"] for each in reader.in_namespaces("volume claims", "volumes/claims")}
    return [claim.changed(id=held[claim.volume_id]) for claim in made.values() if claim.volume_id in held]
