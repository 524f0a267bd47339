"""Nodes and node pools."""

from collections.abc import Iterable

from serai.model.event import Event
from serai.model.node import Drain, Node
from serai.model.pool import Pool
from serai_workers.api.shapes import devices
from serai_workers.api.shapes.common import Json, indexes, nanoseconds, timestamp


def stub(found: Node, *, resources: bool = False, os: bool = False) -> Json:
    return {
        "ID": found.id,
        "Name": found.name,
        "Address": found.address,
        "Datacenter": found.datacenter,
        "NodeClass": found.node_class,
        "NodePool": found.node_pool,
        "Version": found.attributes.get("nomad.version", ""),
        "Status": found.status,
        "StatusDescription": found.fault and f"Takes no new allocations: {found.fault}",
        "SchedulingEligibility": "eligible" if found.eligible else "ineligible",
        "Drain": found.drain is not None,
        "Drivers": _drivers(found),
        "HostVolumes": {
            name: {"ID": volume.id, "Name": name, "Path": volume.path, "ReadOnly": volume.read_only}
            for name, volume in found.host_volumes.items()
        },
        **indexes(found.revision),
        **(_resources(found) if resources else {}),
        **({"Attributes": {"os.name": found.attributes.get("os.name", "")}} if os else {}),
    }


def node(found: Node, history: Iterable[Event] = ()) -> Json:
    return {
        **stub(found, resources=True),
        "Attributes": found.attributes,
        "Meta": found.effective_meta,
        "DrainStrategy": found.drain and _drain(found.drain),
        "HostNetworks": {name: {"Name": name, "CIDR": address} for name, address in found.host_networks.items()},
        "Events": [_event(event) for event in history],
    }


def metadata(found: Node) -> Json:
    return {"Meta": found.effective_meta, "Static": found.pool_meta | found.meta, "Dynamic": found.applied_meta}


def pool(found: Pool) -> Json:
    return {
        "Name": found.name,
        "Description": found.description,
        "Meta": found.profile.meta if found.profile else None,
        "SchedulerConfiguration": found.algorithm and {"SchedulerAlgorithm": found.algorithm},
        **indexes(found.revision),
    }


def _drivers(found: Node) -> Json:
    driver_attributes = {key: value for key, value in found.attributes.items() if key.startswith("driver.")}
    drivers = {}
    for key, value in driver_attributes.items():
        if key.count(".") == 1:
            healthy = value.lower() in ("1", "true")
            drivers[key.removeprefix("driver.")] = {
                "Detected": healthy,
                "Healthy": healthy,
                "HealthDescription": "Healthy" if healthy else "",
                "Attributes": {
                    name: text for name, text in driver_attributes.items() if f"{name}.".startswith(f"{key}.")
                },
            }
    return drivers


def _resources(found: Node) -> Json:
    reserved = found.reserved
    return {
        "NodeResources": {
            "Cpu": {"CpuShares": found.cpu_mhz, "TotalCpuCores": len(found.cores), "ReservableCpuCores": found.cores},
            "Memory": {"MemoryMB": found.memory_mb},
            "Disk": {"DiskMB": found.disk_mb},
            "Networks": [{"Mode": "host", "IP": found.address}],
            "Devices": devices.offered(found),
            "MinDynamicPort": found.min_dynamic_port,
            "MaxDynamicPort": found.max_dynamic_port,
        },
        "ReservedResources": {
            "Cpu": {"CpuShares": reserved.cpu_mhz, "ReservedCpuCores": reserved.cores},
            "Memory": {"MemoryMB": reserved.memory_mb},
            "Disk": {"DiskMB": reserved.disk_mb},
            "Networks": {"ReservedHostPorts": ",".join(map(str, reserved.ports))},
        },
    }


def _drain(drain: Drain) -> Json:
    # 0 stands for no deadline, and -1 for one that had passed at the start.
    deadline_ns = 0 if drain.deadline_at is None else nanoseconds(drain.deadline_at - drain.started_at) or -1
    return {
        "Deadline": deadline_ns,
        "ForceDeadline": timestamp(drain.deadline_at),
        "IgnoreSystemJobs": drain.ignore_system_jobs,
        "StartedAt": timestamp(drain.started_at),
    }


def _event(event: Event) -> Json:
    return {
        "Message": event.changed(node="", node_id="").describe() or event.type.replace("-", " ").capitalize(),
        "Subsystem": "Drain" if event.key == "drain" else "Cluster",
        "Timestamp": timestamp(event.time),
        "CreateIndex": event.index,
        "Details": None,
    }
