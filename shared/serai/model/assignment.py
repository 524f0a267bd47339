"""What the cluster tells a runner about the allocations of its node."""

from serai.model.allocation import Allocation
from serai.model.job import SECOND, TaskGroup
from serai.model.record import Value


class Assignments(Value):
    cluster_id: str
    """The cluster's ID, read before the allocations."""
    listed: frozenset[str]
    """The IDs of all of the node's allocations or, if only the live ones were asked for, of at least those."""
    allocations: dict[str, Allocation]
    unreadable: frozenset[str]


class Predecessor(Value):
    """An allocation that one of the node's own replaces, directly or through others."""

    allocation: Allocation
    stopping_on: str = ""
    """The name of its node, while a runner there is stopping it."""
    stop_time_s: float = 0
    """The longest that this may take, by its own version of the job."""


def stop_time_s(group: TaskGroup) -> float:
    """The longest that the group's shutdown delays and kill timeouts let a stop take."""
    tasks_ns = sum(task.shutdown_delay_ns + task.kill_timeout_ns for task in group.tasks)
    return (group.shutdown_delay_ns + tasks_ns) / SECOND


class StoreEvidence(Value):
    """What a runner learns about the store before it lets the store stop a task."""

    cluster_id: str = ""
    epoch: str = ""
    """Changes whenever a snapshot is restored."""
    evicting: bool = False
    """Redis has deleted keys to make room, and may have taken any record."""
    listed: frozenset[str] = frozenset()
    """The allocations that the store's index has on this node."""
    rejoin: bool = False
    """An operator has told this detached runner to trust the store again."""
