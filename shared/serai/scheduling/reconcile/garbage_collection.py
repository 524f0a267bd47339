"""What of a job's past may be forgotten."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from serai.model.evaluation import Evaluation
from serai.model.lineage import disk_sources
from serai.model.stored_job import JobState
from serai.scheduling.plan import JobView
from serai.scheduling.reconcile.reasons import may_be_replaced

# A busy job keeps only this many finished records of each kind, whatever their age, so that memory is bounded.
MOST_KEPT = 100
VERSIONS_KEPT = 10
# One transaction deletes them, and Redis answers nobody meanwhile.
ALLOCATIONS_AT_ONCE = 10_000
# Long enough for whoever waits for a record to read it.
LEAST_AGE_S = 60.0


@dataclass(frozen=True)
class Retention:
    finished_s: float
    dead_job_s: float


@dataclass(frozen=True)
class JobHistory:
    """Every evaluation of the job, when each of its deployments last changed, and its version numbers."""

    evaluations: Sequence[Evaluation]
    deployments: dict[str, float]
    versions: Sequence[int]
    has_children: bool
    volume_claims: Sequence[str] = ()
    tagged: Sequence[int] = ()
    """The versions that have a tag. They stay, and so does their job."""


@dataclass
class Garbage:
    allocations: list[str] = field(default_factory=list)
    evaluations: list[str] = field(default_factory=list)
    deployments: list[str] = field(default_factory=list)
    versions: list[int] = field(default_factory=list)
    volume_claims: Sequence[str] = ()
    job: bool = False
    """The job itself goes, with all that it has."""
    again_at: float | None = None

    def recheck_at(self, time: float) -> None:
        self.again_at = min(time, self.again_at or time)


def garbage_of(view: JobView, state: JobState, history: JobHistory, retention: Retention, now: float) -> Garbage:
    garbage, stored = Garbage(), view.stored
    if any(each.status == "pending" and each.changes for each in history.evaluations):
        # It is between two slices, and would have to read the job anew. Its last one has the job looked at again.
        return garbage
    settled = state.job_revision == stored.revision and all(each.status != "pending" for each in history.evaluations)
    # Whatever is unknown may still run. A report on it, or its loss, has the job looked at again.
    ended = state.status == "dead" and not any(each.unknown for each in view.allocations)
    if settled and ended and (stored.stop or stored.job.is_batch) and not history.tagged:
        kept_s = min(LEAST_AGE_S, retention.dead_job_s) if stored.purge else retention.dead_job_s
        if now < state.modified_at + kept_s:
            garbage.recheck_at(state.modified_at + kept_s)
        elif history.has_children and not stored.purge:
            garbage.recheck_at(now + kept_s)
        elif len(view.allocations) > ALLOCATIONS_AT_ONCE:
            return Garbage(allocations=[each.id for each in view.allocations[:ALLOCATIONS_AT_ONCE]], again_at=now)
        else:
            return Garbage(
                allocations=[each.id for each in view.allocations],
                evaluations=[each.id for each in history.evaluations],
                deployments=list(history.deployments),
                versions=list(history.versions),
                volume_claims=history.volume_claims,
                job=True,
            )

    def expired(records: Iterable[tuple[str, float]]) -> list[str]:
        names = []
        for rank, (name, ended_at) in enumerate(sorted(records, key=lambda record: -record[1])):
            kept_s = retention.finished_s if rank < MOST_KEPT else min(LEAST_AGE_S, retention.finished_s)
            if now >= ended_at + kept_s:
                names.append(name)
            else:
                garbage.recheck_at(ended_at + kept_s)
        return names

    # A finished allocation of the current version is the memory that its work is done, or has failed for good.
    current = stored.version if state.kept is None else state.kept.version
    migrating = {group.name for group in stored.job.groups if group.ephemeral_disk.migrate}
    heirs = (each for each in view.allocations if each.group in migrating and each.live)
    awaited = _awaiting_replacement(view, state) | disk_sources(heirs, view.allocations)
    garbage.allocations = expired(
        (each.id, max(each.modified_at, each.state.modified_at))
        for each in view.allocations
        if each.id not in awaited
        and not each.unknown
        and (each.desired_status != "run" or (each.state.finished and each.job_version != current))
    )
    if len(garbage.allocations) > ALLOCATIONS_AT_ONCE:
        del garbage.allocations[ALLOCATIONS_AT_ONCE:]
        garbage.recheck_at(now)
    # The latest evaluation stays, so that a job can always say what last happened to it.
    finished = (each for each in history.evaluations[:-1] if each.status not in ("pending", "blocked"))
    garbage.evaluations = expired((each.id, each.modified_at) for each in finished)
    garbage.deployments = expired(item for item in history.deployments.items() if item[0] != state.deployment_id)
    gone = set(garbage.allocations)
    needed = {each.job_version for each in view.allocations if each.id not in gone}.union(state.stable_versions[-2:])
    needed.update(history.tagged)
    garbage.versions = [number for number in sorted(history.versions)[:-VERSIONS_KEPT] if number not in needed]
    return garbage


def _awaiting_replacement(view: JobView, state: JobState) -> set[str]:
    """The IDs of the allocations to keep because their replacements still wait.

    Those take their attempts, version, sticky node and need of a runner from them.
    """
    job = view.stored.job
    delayed = any(group.disconnect and group.disconnect.stop_on_client_after_ns for group in job.groups)
    if not (state.blocked_eval or delayed) or job.is_system:
        return set()
    latest = {(each.group, each.index, each.canary): each for each in view.allocations}
    groups = {group.name for group in job.groups}
    return {each.id for each in latest.values() if may_be_replaced(each) or not (each.next_id or each.group in groups)}
