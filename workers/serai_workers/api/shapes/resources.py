"""What an allocation has claimed, divided among its tasks."""

from itertools import islice

from serai.model.allocation import AssignedPort, Claim
from serai.model.job import TaskGroup
from serai_workers.api.shapes import devices
from serai_workers.api.shapes.common import Json


def allocated(claim: Claim, group: TaskGroup | None) -> Json:
    tasks, cores, shares = group.tasks if group else [], iter(claim.cores), {}
    pinned_mhz = max(0, claim.cpu_mhz - sum(task.resources.cpu_mhz for task in tasks if not task.resources.cores))
    for task in tasks:
        asked = task.resources
        own = list(islice(cores, asked.cores))
        cpu_mhz = pinned_mhz * len(own) // len(claim.cores) if own else asked.cpu_mhz
        shares[task.name] = {
            "Cpu": {"CpuShares": cpu_mhz, "ReservedCores": own or None},
            "Memory": {"MemoryMB": asked.memory_mb, "MemoryMaxMB": asked.memory_max_mb},
            "Devices": devices.assigned(each for each in claim.devices if each.task == task.name),
        }
    ports = [_port(port) | {"HostIP": port.address} for port in claim.ports]
    return {"Tasks": shares, "Shared": {"DiskMB": claim.disk_mb, "Networks": _networks(claim, group), "Ports": ports}}


def resource_fields(claim: Claim, group: TaskGroup | None) -> Json:
    """`AllocatedResources`, and the two older fields that the nomad CLI still reads."""
    new = allocated(claim, group)
    tasks = {
        name: {"CPU": share["Cpu"]["CpuShares"], **share["Memory"], "DiskMB": 0} for name, share in new["Tasks"].items()
    }
    total = {"CPU": claim.cpu_mhz, "MemoryMB": claim.memory_mb, "DiskMB": claim.disk_mb}
    return {
        "AllocatedResources": new,
        "Resources": total | {"Networks": new["Shared"]["Networks"]},
        "TaskResources": tasks,
    }


def _networks(claim: Claim, group: TaskGroup | None) -> list[Json] | None:
    if group is None or not group.networks:
        return None
    network = group.networks[0]
    static = {port.label for port in network.ports if port.static > 0}
    return [
        {
            "Mode": network.mode,
            "IP": claim.ports[0].address if claim.ports else "",
            "ReservedPorts": [_port(port) for port in claim.ports if port.label in static],
            "DynamicPorts": [_port(port) for port in claim.ports if port.label not in static],
        }
    ]


def _port(port: AssignedPort) -> Json:
    return {"Label": port.label, "Value": port.value, "To": port.to, "HostNetwork": port.host_network.partition("@")[0]}
