"""One copy of a task group on one node."""

from typing import Literal, NamedTuple
from urllib.parse import quote

from pydantic import Field

from serai.model.device import AssignedDevice
from serai.model.need import Need
from serai.model.node import Node
from serai.model.record import Record, Value, job_key

ClientStatus = Literal["pending", "running", "complete", "failed", "lost"]


class AssignedPort(Value):
    label: str
    value: int
    to: int = 0
    """The port inside the allocation's network; 0 where it is not mapped."""
    host_network: str = "default"
    address: str = ""
    shared: bool = False
    """The job asked for `ignore_collision`, so the port is not held against others."""


class Usage(NamedTuple):
    """What is taken on a node. `held` names what only one allocation can have: see the `*_token` functions."""

    cpu_mhz: int = 0
    memory_mb: int = 0
    disk_mb: int = 0
    held: frozenset[str] = frozenset()


def port_token(host_network: str, port: int) -> str:
    return f"port:{port}:{host_network}"


def core_token(core: int) -> str:
    return f"core:{core}"


def writer_token(volume: str, share: str = "") -> str:
    """The token of a volume's only writer or, with a `share` that no other has, of one writer among several."""
    return f"writer:{quote(volume, safe='')}" + (f"/{share}" if share else "")


def writers_conflict(one: str, other: str) -> bool:
    """Whether the first token is a writer's, and cannot be held beside the second. `commit.lua` has the same rule."""
    return one.startswith("writer:") and (one == other.partition("/")[0] or other == one.partition("/")[0])


class VolumeUse(Value):
    """A host volume that an allocation uses."""

    name: str
    id: str = ""
    """Empty for a volume that is in its node's settings."""
    token: str = ""
    """Its `writer_token`, if it holds one."""
    sticky: bool = False


class Claim(Value):
    """What an allocation takes from its node. It never changes: other resources mean another allocation."""

    cpu_mhz: int = 0
    memory_mb: int = 0
    disk_mb: int = 0
    ports: tuple[AssignedPort, ...] = ()
    cores: tuple[int, ...] = ()
    """Reserved cores, dealt to the group's tasks in their order."""
    volumes: tuple[VolumeUse, ...] = ()
    devices: tuple[AssignedDevice, ...] = ()

    def tokens(self) -> list[str]:
        ports = [port_token(port.host_network, port.value) for port in self.ports if not port.shared]
        writers = [use.token for use in self.volumes if use.token]
        return ports + [core_token(core) for core in self.cores] + writers + [device.key for device in self.devices]


class TaskEvent(Value):
    time: float
    type: str
    message: str = ""
    exit_code: int | None = None


class TaskState(Value):
    state: Literal["pending", "running", "dead"] = "pending"
    failed: bool = False
    restarts: int = 0
    started_at: float | None = None
    finished_at: float | None = None
    exit_code: int | None = None
    """That of its last run, and 128 + N for signal N. None if that run has not ended, or left no code."""
    peak_memory_bytes: int | None = None
    """The highest of its runs that have ended. None if it was not measured."""
    peak_cpu_mhz: int | None = None
    """The same for CPU, as a mean over one to five seconds."""
    oom_kills: int = 0
    """How many of its runs were killed for using too much memory."""
    events: tuple[TaskEvent, ...] = ()
    needs: tuple[Need, ...] = ()
    """What it waits for before it starts or, while it runs, what keeps its templates and tokens from being renewed."""


class FailingCheck(Value):
    """A health check, of any provider, that has not passed for some seconds."""

    name: str
    service: str = ""
    task: str = ""
    """Empty for a group's check that names none."""
    status: Literal["warning", "critical"] = "critical"
    output: str = ""
    since: float = 0


class AllocationState(Record):
    """What the runner, or a script in its place, has seen. Stored apart, so that it never races with a plan."""

    status: ClientStatus = "pending"
    description: str = ""
    healthy: bool | None = None
    """The verdict for its deployment or migration; None until there is one."""
    health_version: int | None = None
    """The job version that the verdict is about, since an update in place needs a new one. None means any."""
    healthy_at: float | None = None
    tasks: dict[str, TaskState] = Field(default_factory=dict)
    failing_checks: tuple[FailingCheck, ...] = ()
    address: str = ""
    """The allocation's own address, where it has a network of its own."""
    interrupted: bool = False
    """It ended because the runner was told to stop it, and not by itself."""
    modified_at: float = 0

    @property
    def finished(self) -> bool:
        return self.status in ("complete", "failed", "lost")


UNREPORTED = AllocationState()


class Allocation(Record):
    id: str
    namespace: str = "default"
    job_id: str
    job_version: int = 0
    job_type: str = "service"
    group: str
    index: int = 0
    node_id: str
    node: str
    """The node's name."""
    claim: Claim
    priority: int = 50
    eval_id: str = ""
    deployment_id: str = ""
    canary: bool = False
    desired_status: Literal["run", "stop", "evict"] = "run"
    desired_description: str = ""
    lost: bool = False
    """Its node was lost while it ran."""
    disconnected_at: float | None = None
    """When its node was lost, if its group's `disconnect` block delays giving it up or replacing it."""
    out_of_contact: bool = False
    """Its node's runner is silent or takes no orders, so `state` may be out of date."""
    with_runner: bool = False
    """Its node had a runner when it was placed or stopped. The node's own record is gone once it is purged."""
    replace: bool = False
    """An operator asked for it to be stopped and placed again."""
    previous_id: str = ""
    next_id: str = ""
    preempted_by: str = ""
    rescheduled_at: tuple[float, ...] = ()
    """When its failed predecessors were replaced, oldest first."""
    failure_streak: int = 0
    """How many of its predecessors failed soon after one another, which sets the next delay."""
    created_at: float = 0
    modified_at: float = 0
    state: AllocationState = Field(default_factory=lambda: UNREPORTED)

    @property
    def name(self) -> str:
        return f"{self.job_id}.{self.group}[{self.index}]"

    @property
    def job_key(self) -> str:
        return job_key(self.namespace, self.job_id)

    @property
    def client_status(self) -> ClientStatus | Literal["unknown"]:
        if self.lost:
            return "lost"
        cut_off = self.out_of_contact or (self.disconnected_at is not None and self.desired_status == "run")
        return "unknown" if cut_off and not self.state.finished else self.state.status

    @property
    def unknown(self) -> bool:
        """Whether its tasks may be running while nobody reports on them."""
        return self.client_status == "unknown"

    @property
    def healthy(self) -> bool | None:
        """The verdict on the version that it runs. None until there is one, and while it is unknown or lost."""
        state = self.state
        if self.lost or self.unknown or state.health_version not in (None, self.job_version):
            return None
        return state.healthy

    @property
    def live(self) -> bool:
        """True while the allocation counts against its node's CPU, memory, disk and ports."""
        return self.desired_status == "run" and not self.state.finished


def is_unreachable(allocation: Allocation) -> bool:
    """Whether its node is disconnected or its runner is out of contact, so that its `state` may be out of date."""
    return allocation.out_of_contact or allocation.disconnected_at is not None


def awaits_restart(state: AllocationState) -> bool:
    """Whether a task that has run, or tried to, has no process and is to start again."""
    return any(task.state == "pending" and (task.restarts or task.started_at) for task in state.tasks.values())


def is_stopping(allocation: Allocation, node: Node | None) -> bool:
    """Whether it was told to stop, and a report of its end is still expected from its node.

    A lost node sends none. Nor does a node without a runner, unless a script there has reported it as running.
    """
    if allocation.desired_status == "run" or allocation.state.finished or node is None or node.lost:
        return False
    return node.expects_runner or allocation.state.status == "running"
