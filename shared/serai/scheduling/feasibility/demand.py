"""What one copy of a group needs from a node."""

from typing import NamedTuple

from serai.model.job import TaskGroup
from serai.model.volume import SINGLE_WRITER
from serai.scheduling.feasibility.devices import WantedDevice, devices_of

# More than any node may have, yet small enough to add and multiply in the node table's 64 bits.
_MAX_SIZE = 10**15
_MAX_CORES = 10**6


class WantedPort(NamedTuple):
    label: str
    static: int
    """0 for a dynamic port."""
    to: int
    host_network: str
    shared: bool


class WantedVolume(NamedTuple):
    name: str
    writes: bool
    alone: bool
    """It writes, and no other allocation may."""
    sticky: bool


class Demand(NamedTuple):
    cpu_mhz: int
    """Besides the CPU that comes with its reserved cores, which depends on the node."""
    memory_mb: int
    disk_mb: int
    cores: int = 0
    ports: tuple[WantedPort, ...] = ()
    volumes: tuple[WantedVolume, ...] = ()
    devices: tuple[WantedDevice, ...] = ()

    @property
    def exclusive(self) -> bool:
        """Whether it needs anything that is given out by name."""
        return bool(self.cores or self.ports or self.volumes or self.devices)


def ports_of(group: TaskGroup) -> tuple[WantedPort, ...]:
    networks = group.networks + [network for task in group.tasks for network in task.resources.networks]
    return tuple(
        WantedPort(p.label, p.static, p.to, p.host_network or "default", p.ignore_collision and p.static > 0)
        for network in networks
        for p in network.ports
    )


def _volumes_of(group: TaskGroup, index: int | None) -> tuple[WantedVolume, ...]:
    """One for each source, however many blocks name it."""
    wanted: dict[str, WantedVolume] = {}
    for volume in group.volumes:
        if volume.type != "csi" and not (volume.per_alloc and index is None):
            name, writes = volume.source + f"[{index}]" * volume.per_alloc, not volume.read_only
            alone, other = writes and volume.access_mode == SINGLE_WRITER, wanted.get(name)
            own = WantedVolume(name, writes, alone, volume.sticky)
            wanted[name] = WantedVolume(name, *map(max, own[1:], other[1:])) if other else own
    return tuple(wanted.values())


def demand_of(group: TaskGroup, index: int | None = None) -> Demand:
    """What one copy needs: its largest phase, since tasks that never run together share their CPU and memory.

    Without the copy's `index`, `per_alloc` volumes are left out.
    """
    cpu_mhz, memory_mb, cores = [0, 0, 0], [0, 0, 0], 0
    before, main, after = range(3)
    for task in group.tasks:
        lifecycle, resources = task.lifecycle, task.resources
        phases: tuple[int, ...] = (main,)
        if lifecycle and lifecycle.hook == "prestart":
            phases = (before, main) if lifecycle.sidecar else (before,)
        elif lifecycle and lifecycle.hook == "poststop":
            phases = (after,)
        cores += resources.cores
        for phase in phases:
            cpu_mhz[phase] += 0 if resources.cores else resources.cpu_mhz
            memory_mb[phase] += resources.memory_mb + resources.secrets_mb
    return Demand(
        min(max(cpu_mhz), _MAX_SIZE),
        min(max(memory_mb), _MAX_SIZE),
        min(group.ephemeral_disk.size_mb, _MAX_SIZE),
        min(cores, _MAX_CORES),
        ports_of(group),
        _volumes_of(group, index) if group.volumes else (),
        devices_of(group),
    )
