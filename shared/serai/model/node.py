"""A machine that can hold allocations."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from serai.model.record import Record, Value

# The bound keeps sums exact in the 64-bit integers of placement and in the doubles of Redis's Lua.
Size = Annotated[int, Field(ge=0, le=10**12)]


class Reserved(Value):
    """What the machine keeps for itself."""

    cpu_mhz: Size = 0
    memory_mb: Size = 0
    disk_mb: Size = 0
    ports: tuple[int, ...] = ()
    cores: tuple[int, ...] = ()


class HostVolume(Value):
    path: str
    read_only: bool = False
    id: str = ""
    """Set, as are the fields below, only for a dynamic volume. The cluster keeps those, and a report cannot."""
    namespace: str = ""
    access_modes: tuple[str, ...] = ()


class Note(Value):
    """Why a probe could not publish something, or what it found wrong with the machine."""

    probe: str
    message: str
    about: str = ""
    """The attribute, or the prefix of the attributes, that this explains: `consul.`, `driver.docker`."""
    failed: bool = False
    """The probe failed as a whole, and did not merely skip one thing."""
    blocks_placement: bool = False
    """The node takes no new allocations while this stands, as when its disk is full."""


class Drain(Value):
    started_at: float
    deadline_at: float | None = None
    ignore_system_jobs: bool = False


class RunnerTrouble(Value):
    """Why a node that has had a runner has none that takes orders."""

    status: Literal["silent", "lost", "detached"]
    """`silent`: its heartbeat is overdue. `lost`: it has been silent for so long that its allocations are given up.
    `detached`: it runs, and does not trust this store with the tasks that it has."""
    since: float = 0
    reason: str = ""
    """Why it is detached."""


class Node(Record):
    """A machine's record. Its probe, or a script, reports the first group of fields. The cluster keeps the second."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: str = Field(min_length=1, max_length=253)
    id: str = ""
    """Left empty, the store and `serai.plan` assign one."""
    datacenter: str = "dc1"
    node_class: str = ""
    node_pool: str = "default"
    cpu_mhz: Size = 0
    memory_mb: Size = 0
    disk_mb: Size = 0
    attributes: dict[str, str] = Field(default_factory=dict)
    meta: dict[str, str] = Field(default_factory=dict)
    cores: tuple[int, ...] = ()
    """The IDs of the CPU cores that a task can reserve."""
    reserved: Reserved = Reserved()
    address: str = "127.0.0.1"
    """The address of the host network `default`."""
    host_networks: dict[str, str] = Field(default_factory=dict)
    """Further host networks: name to address. Each further address of a network is an entry `name@address`."""
    host_volumes: dict[str, HostVolume] = Field(default_factory=dict)
    min_dynamic_port: int = Field(20000, ge=1, le=65535)
    max_dynamic_port: int = Field(32000, ge=1, le=65535)
    notes: tuple[Note, ...] = ()

    status: Literal["ready", "down"] = "ready"
    eligible: bool = True
    drain: Drain | None = None
    has_runner: bool = False
    """A runner is heard from, and takes orders."""
    runner_trouble: RunnerTrouble | None = None
    applied_meta: dict[str, str | None] = Field(default_factory=dict)
    """From `node meta apply`. None hides a key."""
    pool_meta: dict[str, str] = Field(default_factory=dict)
    taints: tuple[str, ...] = ()
    """Meta keys. The node takes only a group that has a constraint on each of them."""
    registered_at: float = 0

    @property
    def available(self) -> bool:
        """Whether it takes new allocations."""
        return self.status == "ready" and self.eligible and self.drain is None and not self.fault

    @property
    def fault(self) -> str:
        """What is wrong with the machine, so that it takes no new allocations. Empty if nothing is."""
        if self.runner_trouble:
            return "its runner takes no orders" if self.detached else "its runner is silent"
        return next((note.message for note in self.notes if note.blocks_placement), "")

    @property
    def expects_runner(self) -> bool:
        """False for a node that has never had a runner, where only a script can report on allocations."""
        return self.has_runner or self.runner_trouble is not None

    @property
    def detached(self) -> bool:
        """Whether its runner is there and takes no orders."""
        return self.runner_trouble is not None and self.runner_trouble.status == "detached"

    @property
    def lost(self) -> bool:
        """Whether its allocations are given up: it is down, or its runner has been silent for too long."""
        return self.status == "down" or (self.runner_trouble is not None and self.runner_trouble.status == "lost")

    @property
    def effective_meta(self) -> dict[str, str]:
        """What `${meta.*}` reads: the pool's meta, under the node's own, under what was applied."""
        if not self.pool_meta and not self.applied_meta:
            return self.meta
        merged = {**self.pool_meta, **self.meta, **self.applied_meta}
        return {key: value for key, value in merged.items() if value is not None}

    @property
    def usable(self) -> tuple[int, int, int]:
        """CPU, memory and disk that allocations may take."""
        reserved = self.reserved
        return self.cpu_mhz - reserved.cpu_mhz, self.memory_mb - reserved.memory_mb, self.disk_mb - reserved.disk_mb

    def properties(self) -> dict[str, str]:
        """Everything that `${...}` in a job can read, under the name between the braces."""
        return {
            "node.unique.id": self.id,
            "node.unique.name": self.name,
            "node.datacenter": self.datacenter,
            "node.class": self.node_class,
            "node.pool": self.node_pool,
            **{f"attr.{key}": value for key, value in self.attributes.items()},
            **{f"meta.{key}": value for key, value in self.effective_meta.items()},
        }


CLUSTER_FIELDS = (
    "id",
    "revision",
    "eligible",
    "drain",
    "has_runner",
    "runner_trouble",
    "applied_meta",
    "pool_meta",
    "taints",
    "registered_at",
)
"""What a fresh report of a known node leaves as it is."""
