"""The differences between two versions of a node, and the watch keys by which they wake waiting jobs.

A watch key is a name from `Node.properties`, or one of the two below.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from serai.model.device import is_device_key
from serai.model.node import Node

CAPACITY = "capacity"
"""An allocation gave back CPU, memory, disk, ports, cores or devices."""

AVAILABILITY = "availability"
"""A change that may matter to any job: the node joined, left, was resized, drained or tainted, or a device changed."""

_LAST_DATE = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


class Change(NamedTuple):
    """One difference between two versions of a node. None stands for a value that is not set."""

    key: str
    old: str | None
    new: str | None

    @property
    def watch_key(self) -> str:
        if is_device_key(self.key.removeprefix("attr.")):
            return AVAILABILITY
        return self.key if self.key.startswith(("attr.", "meta.", "node.")) else AVAILABILITY


def drain_text(node: Node) -> str:
    """The node's drain, as Nomad's `node status` shows it."""
    if not (drain := node.drain):
        return "false"
    deadline = "no"
    if drain.deadline_at is not None:
        deadline = f"{datetime.fromtimestamp(min(max(drain.deadline_at, 0), _LAST_DATE), UTC):%Y-%m-%dT%H:%M:%SZ}"
    return f"true; {deadline} deadline" + ("; ignoring system jobs" if drain.ignore_system_jobs else "")


def _status_and_resources(node: Node) -> dict[str, str]:
    cpu_mhz, memory_mb, disk_mb = node.usable
    volumes = (
        ":".join((name, "ro" if volume.read_only else "rw", *volume.access_modes))
        for name, volume in node.host_volumes.items()
    )
    return {
        "status": node.status,
        "eligibility": "eligible" if node.eligible else "ineligible",
        "drain": drain_text(node),
        "runner": "true" if node.has_runner else "false",
        "runner_trouble": node.runner_trouble.status if node.runner_trouble else "",
        "fault": ", ".join(note.about or note.probe for note in node.notes if note.blocks_placement),
        "taints": ",".join(node.taints),
        "resources.cpu_mhz": str(cpu_mhz),
        "resources.memory_mb": str(memory_mb),
        "resources.disk_mb": str(disk_mb),
        "resources.cores": ",".join(str(core) for core in node.cores if core not in node.reserved.cores),
        "resources.reserved_ports": ",".join(map(str, node.reserved.ports)),
        "resources.dynamic_ports": f"{node.min_dynamic_port}-{node.max_dynamic_port}",
        "resources.host_networks": ",".join(sorted(node.host_networks)),
        "resources.host_volumes": ",".join(sorted(volumes)),
    }


def changes_between(old: Node, new: Node) -> list[Change]:
    """Every difference that placement can see."""
    before, after = old.properties() | _status_and_resources(old), new.properties() | _status_and_resources(new)
    keys = sorted({key for key, _ in before.items() ^ after.items()})
    return [Change(key, before.get(key), after.get(key)) for key in keys]
