"""Where group networks, service registries, task preparation and what templates read plug into the runner.

The runner calls these from one thread for each allocation and task, so calls for different allocations overlap.
Each call may be repeated, since a runner that restarts goes through every step again for what it finds running.
A `SeraiError` becomes a task event in the error's own words, and the step is retried by the restart policy.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from serai.model.allocation import Allocation
from serai.model.node import Node
from serai.model.service_instance import CheckResult
from serai_workers.runner.inputs.protocol import Credentials, Source, TaskScope

if TYPE_CHECKING:
    from serai.model.job import Check, Job, Service, Task, TaskGroup


@dataclass(frozen=True)
class GroupNetwork:
    """The network that an allocation's tasks share. The default is the host's."""

    namespace_path: str = ""
    address: str = ""
    address_ipv6: str = ""
    hostname: str = ""
    resolv_conf: str = ""
    """The path of the file that tasks see as /etc/resolv.conf, if the job or its network has resolver settings."""
    node_resolv_conf: str = ""
    """If not, that of the node's own without the servers on loopback. A container engine makes its own instead."""
    hosts: str = ""
    """The path of the file that tasks see as /etc/hosts, if the group has a host name."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to every task's environment."""

    @property
    def files(self) -> dict[str, str]:
        """The files to mount in each task, by their path there."""
        paths = {"/etc/resolv.conf": self.resolv_conf or self.node_resolv_conf, "/etc/hosts": self.hosts}
        return {target: source for target, source in paths.items() if source}


@dataclass(frozen=True)
class AllocationContext:
    """An allocation on this machine. An update in place brings a new context."""

    allocation: Allocation
    job: "Job"
    group: "TaskGroup"
    node: Node
    folder: Path
    """Holds `alloc/`, and a folder for each task."""
    event: Callable[[str, str], None]
    """Records an event, as type and message, on every task that has not ended."""
    network: GroupNetwork = GroupNetwork()
    execute: Callable[[str, Sequence[str], float], tuple[int, str] | None] = lambda task, argv, timeout_s: None
    """Runs a command inside the named task, for its exit code and output. None while the task is not running."""
    taken_over: bool = False
    """For `Networks.set_up`: tasks that an earlier runner started may be using the network and its ports."""


class Networks(Protocol):
    def set_up(self, context: AllocationContext) -> GroupNetwork:
        """Make the group's network before its first task starts, or return the one that is already there."""

    def tear_down(self, allocation_id: str) -> None:
        """Remove whatever `set_up` made, also after it failed halfway or in an earlier process."""

    def recover(self, allocation_ids: Collection[str]) -> None:
        """At start-up: remove the network of every allocation but these."""


@dataclass(frozen=True)
class Endpoint:
    """A check, and where it connects."""

    check: "Check"
    address: str
    port: int


@dataclass(frozen=True)
class ServiceRegistration:
    """A service block with its `${...}` replaced, and its address and port worked out."""

    id: str
    """Unique in the cluster, and the same after a restart or an update in place."""
    service: "Service"
    task: str
    """Empty for a service of the group."""
    address: str
    port: int
    checks: tuple[Endpoint, ...] = ()


class ServiceProvider(Protocol):
    def sync(self, context: AllocationContext, registrations: Sequence[ServiceRegistration]) -> None:
        """Make these the allocation's only services here.

        The group's services come before any task starts, and a task's once it runs. Each is taken out again before
        its task is signalled; the last call has none.
        """

    def health(self, allocation_id: str) -> Mapping[str, Sequence[CheckResult]]:
        """The latest results by registration ID, named as the checks are. Polled often, so it must be cheap.

        A registration that is left out counts as not yet healthy.
        """

    def recover(self, allocation_ids: Collection[str]) -> None:
        """At start-up: remove the services of every allocation of this node but these."""


@dataclass(frozen=True)
class TaskLaunch:
    """A task that is about to start. Its `${...}` are replaced afterwards, from `env` among others."""

    task: "Task"
    folder: Path
    """The task's folder on the host, with `local/` and `secrets/` in place."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the task's environment, under its own `env` block."""


TaskHook = Callable[[AllocationContext, TaskLaunch], TaskLaunch]
"""Runs before each start of each task. It may write files, and change anything but the task's name and lifecycle."""


class TaskSockets(Protocol):
    def open(self, context: AllocationContext, task_name: str) -> None:
        """Serve the task's API socket. Called before each start, and when a running task is taken over."""

    def close(self, allocation_id: str, task_name: str) -> None: ...


@dataclass(frozen=True)
class Extensions:
    networks: Networks | None = None
    providers: Mapping[str, ServiceProvider] = field(default_factory=dict)
    """By the name that a service block gives as `provider`."""
    task_hooks: tuple[TaskHook, ...] = ()
    sources: Mapping[str, Callable[[], Source]] = field(default_factory=dict)
    """By the system that templates read. Each is made on first use."""
    credentials: Callable[[TaskScope], Credentials] = lambda scope: Credentials()
    task_sockets: TaskSockets | None = None
