"""What tasks asked for, beside what they use."""

from collections.abc import Iterable, Iterator, Mapping

from serai.model.allocation import Allocation, TaskState
from serai.model.job import Job, Task, TaskGroup
from serai.model.usage import NodeSample, TaskSample, TaskUsage, highest, memory_limit_mb

_UNMEASURED = TaskSample(0, 0, None)


def task_usage(
    allocations: Iterable[Allocation], versions: Mapping[int, Job], samples: Mapping[str, NodeSample]
) -> list[TaskUsage]:
    """One entry for each task and each size that it has had, in the order in which the allocations first show it.

    `samples` is by node ID. An allocation whose version is no longer stored is left out.
    """
    found: dict[tuple[object, ...], TaskUsage] = {}
    for allocation in allocations:
        job = versions.get(allocation.job_version)
        if group := job and job.group(allocation.group):
            for each in _of_allocation(allocation, group, samples.get(allocation.node_id)):
                size = each.group, each.task, each.requested_cpu_mhz, each.requested_memory_mb, each.memory_limit_mb
                found[size] = _together(found[size], each) if size in found else each
    return list(found.values())


def _of_allocation(allocation: Allocation, group: TaskGroup, node: NodeSample | None) -> Iterator[TaskUsage]:
    sampled = node.allocations.get(allocation.id) if node else None
    for task in group.tasks:
        state = allocation.state.tasks.get(task.name) or TaskState()
        sample = sampled.tasks.get(task.name, _UNMEASURED) if sampled else _UNMEASURED
        # A sample can be some seconds older than the report of the task's end.
        now = sample if state.state == "running" and not allocation.state.finished else _UNMEASURED
        yield TaskUsage(
            group=group.name,
            task=task.name,
            requested_cpu_mhz=_requested_cpu_mhz(allocation, group, task),
            requested_memory_mb=task.resources.memory_mb,
            memory_limit_mb=memory_limit_mb(task.resources.memory_mb, task.resources.memory_max_mb),
            cpu_mhz=now.cpu_mhz,
            memory_bytes=now.memory_bytes,
            peak_cpu_mhz=highest(state.peak_cpu_mhz, sample.peak_cpu_mhz),
            peak_memory_bytes=highest(state.peak_memory_bytes, sample.peak_memory_bytes),
            oom_kills=state.oom_kills,
        )


def _requested_cpu_mhz(allocation: Allocation, group: TaskGroup, task: Task) -> int:
    """What it asked for, or what its reserved cores come to on the allocation's node."""
    if not task.resources.cores:
        return task.resources.cpu_mhz
    shared_mhz = sum(each.resources.cpu_mhz for each in group.tasks if not each.resources.cores)
    return (allocation.claim.cpu_mhz - shared_mhz) * task.resources.cores // max(1, len(allocation.claim.cores))


def _together(one: TaskUsage, other: TaskUsage) -> TaskUsage:
    return one.changed(
        copies=one.copies + other.copies,
        cpu_mhz=highest(one.cpu_mhz, other.cpu_mhz),
        memory_bytes=highest(one.memory_bytes, other.memory_bytes),
        peak_cpu_mhz=highest(one.peak_cpu_mhz, other.peak_cpu_mhz),
        peak_memory_bytes=highest(one.peak_memory_bytes, other.peak_memory_bytes),
        oom_kills=one.oom_kills + other.oom_kills,
    )
