"""Views of jobs at rest, in which a copy is only a place on a node until a change reaches it.

A rack holds a few copies of many large jobs. Reading and planning all the others would take most of a rehearsal.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from serai.model.allocation import Allocation
from serai.model.stored_job import JobState
from serai.scheduling.plan import JobView
from serai.scheduling.settled import Settled


@dataclass(slots=True)
class AllocationOutline:
    """The few fields of an allocation that say whether it is at rest, and where."""

    id: str
    group: str
    node_id: str
    index: int = 0
    job_version: int = 0
    desired_status: str = "run"
    canary: bool = False
    replace: bool = False


def is_at_rest(view: JobView, state: JobState) -> bool:
    """Whether placement has caught up with the job, and no update is under way. The view needs no allocations."""
    stored, deployment = view.stored, view.deployment
    if stored.stop or stored.hold or state.kept or state.job_revision != stored.revision:
        return False
    if deployment is not None:
        return deployment.status == "successful" and deployment.job_version == stored.version
    return stored.job.is_batch or not any(group.update and group.update.max_parallel for group in stored.job.groups)


def split(view: JobView, state: JobState, outlines: Sequence[AllocationOutline]) -> tuple[Settled, list[str]] | None:
    """The live copies of a job at rest, and the IDs of the stopped allocations whose place none of them has.

    None unless every allocation that is meant to run is a live copy of the current version, in a place of its own.
    """
    job, version = view.stored.job, view.stored.version

    def places(some: Iterable[AllocationOutline]) -> list[tuple[str, str | int]]:
        return list(map(attrgetter("group", "node_id" if job.is_system else "index"), some))

    wanted = [each for each in outlines if each.desired_status == "run"]
    taken, counts = set(places(wanted)), Counter(each.group for each in wanted)
    # The summary counts what is live, which spares reading what the runners have reported.
    live = Counter({name: group.starting + group.running for name, group in state.summary.items()})
    if counts != live or len(taken) < len(wanted) or any(group.unknown for group in state.summary.values()):
        return None
    if any(each.job_version != version or each.canary or each.replace for each in wanted):
        return None
    if not job.is_system and counts - Counter({group.name: group.count for group in job.groups}):
        return None
    stopped = [each for each in outlines if each.desired_status != "run"]
    unreplaced = [each for each, place in zip(stopped, places(stopped), strict=True) if place not in taken]
    if any(each.job_version != version for each in unreplaced):
        return None
    return Settled.running(wanted), [each.id for each in unreplaced]


def with_in_full(view: JobView, allocations: Iterable[Allocation]) -> JobView:
    """The view with these allocations of its job as records, where it had them only as places."""
    if view.settled is None or not (outlined := [each for each in allocations if each.id in view.settled.live]):
        return view
    outlined.sort(key=lambda each: (each.created_at, each.group, each.index, each.id))
    return replace(view.with_allocations(outlined), settled=view.settled.without(each.id for each in outlined))
