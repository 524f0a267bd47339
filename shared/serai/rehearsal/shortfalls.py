"""Counts a job's copies with a change and without it, and says why the missing ones wait."""

from collections import Counter
from collections.abc import Iterator

from serai.model.evaluation import Failure
from serai.model.job import TaskGroup
from serai.model.rehearsal import Shortfall
from serai.model.wording import counted, listed
from serai.rehearsal.moves import slot_of
from serai.rehearsal.playout import PlayedJob, serves
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.reconcile.disconnects import policy_of
from serai.scheduling.settled import Settled

_MOST_CAUSES = 4


def copies_of(job: PlayedJob, table: NodeTable) -> Counter[str]:
    """By group, the copies that run or, of batch work, have completed. A service's canaries are not copies."""
    spec = job.after.stored.job
    slots = {
        slot_of(each, spec.is_system)
        for each in job.after.allocations
        if serves(each, table) or (spec.is_batch and each.desired_status == "run" and each.state.status == "complete")
    }
    settled = job.after.settled or Settled()
    in_outline = Counter({group.name: settled.copies(group.name) for group in spec.groups})
    return Counter(group for group, _, canary in slots if not canary) + in_outline


def shortfalls_of(job: PlayedJob, table: NodeTable, unchanged: PlayedJob, old_table: NodeTable) -> Iterator[Shortfall]:
    """`unchanged` is the same job, played out on the fleet as it is."""
    stored, kept = job.after.stored, job.plan.kept
    spec = (job.after.job_at(kept.version) if kept else None) or stored.job
    copies, old_copies = copies_of(job, table), copies_of(unchanged, old_table)
    for group in () if stored.stop else spec.groups:
        after, before, failure = copies[group.name], old_copies[group.name], job.plan.failures.get(group.name)
        count = group.count
        if spec.is_system:
            # Its count follows its nodes, so that having fewer of those is no harm until none is left.
            unplaced = _unplaced(job, group)
            count = max(after + unplaced, 1) if not after or unplaced > _unplaced(unchanged, group) else after
        if after < min(before, count):
            yield Shortfall(
                job=stored.key,
                job_type=spec.type,
                group=group.name,
                count=count,
                before=before,
                after=after,
                reason=_why_unplaced(failure, spec.node_pool or "default") if failure else _why_untried(job, group),
                failure=failure,
            )


def _unplaced(job: PlayedJob, group: TaskGroup) -> int:
    failure = job.plan.failures.get(group.name)
    return failure.unplaced if failure else 0


def _why_unplaced(failure: Failure, pool: str) -> str:
    if not failure.nodes_in_pool:
        return f'no node is left in pool "{pool}"'
    if not failure.nodes_evaluated:
        empty = [f'"{name}"' for name, nodes in failure.nodes_available.items() if not nodes]
        return f"no node is left in datacenter {listed(empty)}" if empty else "no node is left in its datacenters"
    causes = [f'{nodes:,} ruled out by "{label}"' for label, nodes in failure.constraint_filtered.items()]
    causes += [
        f"{nodes:,} out of {label}" if " " not in label else f'{nodes:,} with "{label}"'
        for label, nodes in failure.dimension_exhausted.items()
    ]
    return f"{counted(failure.nodes_evaluated, 'node')} left, {listed(causes, _MOST_CAUSES)}"


def _why_untried(job: PlayedJob, group: TaskGroup) -> str:
    if job.after.stored.job.is_system:
        return "no node that suits it is left"
    if any(each.group == group.name and each.disconnected_at is not None for each in job.after.allocations):
        if not policy_of(group).replace:
            return "its disconnect block has replace = false, so a copy on a lost node is never replaced"
        return "its disconnect and reschedule blocks allow no replacement"
    if (deployment := job.after.deployment) and deployment.status in ("paused", "failed"):
        return f"its deployment is {deployment.status}"
    return "the scheduler does not replace them"
