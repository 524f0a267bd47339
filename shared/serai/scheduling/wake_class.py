"""Which waiting jobs ask the same of a node, and which are too large for it."""

from collections.abc import Collection, Hashable, Iterable

from serai.events.node_changes import CAPACITY
from serai.model.job import Job
from serai.model.scheduler_config import SchedulerConfig
from serai.scheduling.feasibility.demand import demand_of
from serai.scheduling.feasibility.distinct import distinct_rules
from serai.scheduling.feasibility.filters import conditions_of
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.ranking.preemption import may_preempt
from serai.scheduling.wake import OLDER_VERSION, REPLACING

Size = tuple[int, int, int]
"""CPU in MHz, and memory and disk in MB."""


def wake_class(job: Job, groups: Iterable[str], watches: tuple[str, ...]) -> Hashable:
    """All that `wake.worth_waking` reads of the job, so that it gives one answer for jobs for which this is equal."""
    asked = tuple(
        (tuple(conditions_of(job, group)), demand_of(group), tuple(distinct_rules(job, group)))
        for group in filter(None, map(job.group, groups))
    )
    return job.type, job.priority, watches, asked


def least_room(job: Job, groups: Iterable[str], watches: Collection[str]) -> Size | None:
    """The room that a changed node must have for the job to be worth waking. None if it may be so without any."""
    waiting = list(filter(None, map(job.group, groups)))
    if job.is_system or not waiting or CAPACITY not in watches or REPLACING in watches or OLDER_VERSION in watches:
        return None
    if any(rule.target for group in waiting for rule in distinct_rules(job, group)):
        return None
    cpu_mhz, memory_mb, disk_mb = map(min, zip(*(demand_of(group)[:3] for group in waiting), strict=True))
    return cpu_mhz, memory_mb, disk_mb


def most_room(job: Job, table: NodeTable, node_ids: Iterable[str], config: SchedulerConfig) -> Size | None:
    """The most of each resource that one of these nodes has for a job of this type and priority, if any takes work."""
    rows = [row for row in map(table.row_of, node_ids) if row is not None and table.available[row]]
    if not rows:
        return None
    room = table.usable[:, rows] if may_preempt(job, config) else table.usable[:, rows] - table.used[:, rows]
    cpu_mhz, memory_mb, disk_mb = room.max(axis=1, initial=0).tolist()
    return cpu_mhz, memory_mb, disk_mb
