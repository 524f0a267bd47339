"""The CPU and memory that machines and tasks use, as runners measure them."""

from typing import Annotated, NamedTuple

from pydantic import Field

from serai.model.record import Value

MAX_TASKS_A_GROUP = 256
MAX_INTERVAL_S = 3600

Count = Annotated[int, Field(ge=0, lt=2**63)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
TaskName = Annotated[str, Field(max_length=1000)]


class TaskSample(NamedTuple):
    """One task at one time. It is a tuple, since a scrape reads one for every task of the cluster."""

    requested_cpu_mhz: Count
    requested_memory_mb: Count
    memory_limit_mb: Count | None
    restarts: Count = 0
    oom_killed_at: Seconds | None = None
    cpu_s: Seconds | None = None
    """The processor time of its current run. This and the next two are None while it has no process."""
    cpu_mhz: Count | None = None
    memory_bytes: Count | None = None
    """Its working set: all but the cached files that it has not used lately."""
    peak_cpu_mhz: Count | None = None
    peak_memory_bytes: Count | None = None


class AllocationSample(NamedTuple):
    namespace: str
    job_id: str
    group: str
    tasks: Annotated[dict[TaskName, TaskSample], Field(max_length=MAX_TASKS_A_GROUP)]


class MachineSample(NamedTuple):
    cpu_s: Seconds
    """The time that its cores have been busy since it booted."""
    cpu_share: Annotated[float, Field(ge=0, le=1)]
    """Of all its cores, since the sample before."""
    memory_bytes: Count
    """All that is not available to new processes."""
    total_memory_bytes: Count


class NodeSample(Value):
    """What a runner reports every few seconds. Only the latest is kept, and only until it is stale."""

    interval_s: float = Field(gt=0, le=MAX_INTERVAL_S)
    """The time until the next one."""
    machine: MachineSample | None = None
    """None for a caller who may not read nodes."""
    allocations: dict[str, AllocationSample] = Field(default_factory=dict)


class UsagePoint(NamedTuple):
    """A point of a plot: the mean CPU and the highest memory since the point before."""

    time: float
    cpu_mhz: int
    memory_bytes: int


class TaskUsage(Value):
    """What a task asked for, beside the most that any one of its copies uses and has used. None is not measured."""

    group: str
    task: str
    copies: int = 1
    requested_cpu_mhz: int
    requested_memory_mb: int
    memory_limit_mb: int | None = None
    cpu_mhz: int | None = None
    memory_bytes: int | None = None
    peak_cpu_mhz: int | None = None
    peak_memory_bytes: int | None = None
    """The kernel's own high-water mark where the task has a cgroup, which includes cached files."""
    oom_kills: int = 0


def memory_limit_mb(memory_mb: int, memory_max_mb: int) -> int | None:
    """Where a task with these `resources` is killed. None if it has no limit."""
    return None if memory_max_mb < 0 else max(memory_mb, memory_max_mb)


def highest(*figures: int | None) -> int | None:
    """The highest of those that are known."""
    return max((each for each in figures if each is not None), default=None)
