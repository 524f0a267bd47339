"""What a task and a group take from a node."""

from serai.model.job.fields import Block, field, label
from serai.model.job.network import Network
from serai.model.job.placement import Affinity, Constraint


class Device(Block):
    """A device, such as a GPU."""

    name: str = label("`<type>`, `<vendor>/<type>` or `<vendor>/<type>/<model>`.")
    count: int = field(1, "How many.", bounds=(0, 2**63 - 1))
    constraints: list[Constraint] = field(list, "Conditions on the device.", hcl="constraint")
    affinities: list[Affinity] = field(list, "Preferences among devices.", hcl="affinity")


class Numa(Block):
    """Placement of reserved cores on NUMA nodes."""

    affinity: str = field("none", "`none`, `prefer` or `require`.")
    devices: list[str] = field(list, "Devices to keep on the same NUMA node.")


class Resources(Block):
    """What one task reserves."""

    cpu_mhz: int = field(100, "CPU in MHz; 0 where `cores` is set.", hcl="cpu", api="CPU")
    cores: int = field(0, "Whole cores, in place of `cpu`.")
    memory_mb: int = field(300, "Memory in MB.", hcl="memory", api="MemoryMB")
    memory_max_mb: int = field(0, "A hard limit above `memory`; -1 for none.", hcl="memory_max", api="MemoryMaxMB")
    secrets_mb: int = field(0, "The size of the secrets folder in MB.", hcl="secrets", api="SecretsMB")
    devices: list[Device] = field(list, "Devices.", hcl="device")
    numa: Numa | None = field(None, "NUMA placement.", api="NUMA")
    networks: list[Network] = field(list, "The old place for ports; prefer the group's `network`.", hcl="network")
    disk_mb: int = field(0, "Obsolete: use the group's `ephemeral_disk`.", hcl="disk", api="DiskMB")
    iops: int = field(0, "Obsolete.", api="IOPS")


class EphemeralDisk(Block):
    """The allocation's folder."""

    size_mb: int = field(300, "Disk in MB.", hcl="size", api="SizeMB")
    sticky: bool = field(False, "Prefer the same node for a replacement, and keep the data.")
    migrate: bool = field(False, "Copy the data to another node.")
