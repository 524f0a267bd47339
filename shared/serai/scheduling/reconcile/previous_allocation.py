"""What a new allocation takes over from the one whose place it fills."""

from collections.abc import Callable, Iterable
from typing import Any

from serai.model.allocation import Allocation
from serai.model.job import TaskGroup
from serai.scheduling.ranking.placer import NodePreference
from serai.scheduling.reconcile import reasons, rescheduling
from serai.scheduling.reconcile.plan_builder import PlanBuilder

_AVOIDED_NODES = 5


def awaiting_replacement(builder: PlanBuilder, group: str) -> list[Allocation]:
    """Stopped allocations whose place nothing has taken, oldest first.

    `next_id` cannot tell: a plan's updates may have been committed without its placements.
    """
    members = builder.groups[group].values()
    succeeded = {allocation.previous_id for allocation in members}
    waiting = [
        allocation
        for allocation in members
        if allocation.desired_status != "run"
        and allocation.id not in succeeded
        and allocation.desired_description not in reasons.FINAL
    ]
    return sorted(waiting, key=lambda allocation: allocation.created_at)


def runner_requirement(builder: PlanBuilder, group: str) -> Callable[[int], bool]:
    """Tells whether a new copy with a given index takes over from one that a runner ran.

    It does as a replacement, a stand-in or a canary. In a group that came as another went, which is how a group is
    renamed, every copy does.
    """
    members = builder.groups[group].values()
    removed = builder.removed_from_runners
    if removed is not None and all(each.job_version > removed and builder.has_runner(each) for each in members):
        return lambda index: True
    indexes = {
        each.index for each in members if each.desired_description not in reasons.FINAL and builder.has_runner(each)
    }
    return indexes.__contains__


def inherited_fields(
    builder: PlanBuilder, index: int, previous: Allocation | None, disconnected: Allocation | None = None
) -> dict[str, Any]:
    """The fields of a new allocation that replaces `previous`, or that stands in for `disconnected`."""
    fields: dict[str, Any] = {"index": index}
    rescheduled = disconnected
    if previous:
        fields["previous_id"] = previous.id
        rescheduled = previous if previous.desired_description == reasons.RESCHEDULED else disconnected
    if rescheduled:
        policy = rescheduling.policy_of(builder.job, rescheduled.group)
        fields |= rescheduling.history_fields(rescheduled, policy, builder.now)
    return fields


def node_preference(builder: PlanBuilder, group: TaskGroup, index: int, previous: Allocation | None) -> NodePreference:
    """Stay with sticky volumes and a sticky disk, and keep away from the nodes of the latest failures."""
    required = builder.claim_checks(group, index)
    if previous is None or required:
        return NodePreference(allocation_index=index, required=required)
    disk = group.ephemeral_disk
    if disk.sticky or disk.migrate:
        return NodePreference(preferred=previous.node_id, allocation_index=index)
    avoided: list[str] = []
    earlier: Allocation | None = previous
    while earlier and earlier.desired_description == reasons.RESCHEDULED and len(avoided) < _AVOIDED_NODES:
        avoided.append(earlier.node_id)
        earlier = builder.groups[group.name].get(earlier.previous_id)
    return NodePreference(avoided=frozenset(avoided), allocation_index=index)


def version_while_held(builder: PlanBuilder, group: str, candidates: Iterable[Allocation | None]) -> int:
    """The version for new copies while a deployment is held, so that what is on trial does not spread.

    It is the newest of the candidates' that has other tasks than the current one, if there is any.
    """
    older = {each.job_version for each in candidates if each and not each.canary and each.job_version < builder.version}
    different = (
        version
        for version in older
        if builder.view.group_at(version, group) and not builder.suitability.same_tasks(version, group)
    )
    return max(different, default=builder.version)
