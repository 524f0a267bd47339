"""Nomad's nodes, pools and scheduler configuration as serai's records."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from serai.model import device
from serai.model.event import Event
from serai.model.node import Drain, HostVolume, Node, Note, Reserved
from serai.model.pool import Pool, Profile
from serai.model.scheduler_config import SchedulerConfig
from serai.nomad.api import Json
from serai.nomad.times import seconds

_MAX_PORT = 65535
_PREEMPTING = {"system": "System", "sysbatch": "SysBatch", "batch": "Batch", "service": "Service"}


def node_of(found: Json, volumes: Mapping[str, Json]) -> Node:
    """`volumes` has the dynamic host volumes, by ID."""
    resources, kept = found["NodeResources"], found.get("ReservedResources") or {}
    addresses = [each for network in resources.get("NodeNetworks") or () for each in network.get("Addresses") or ()]
    by_network = _by_network(addresses)
    default: Json = next((each for each in addresses if each["Alias"] == "default"), {})
    ports = f"{_field(kept, 'Networks', 'ReservedHostPorts') or ''},{default.get('ReservedPorts') or ''}"
    starting = Note(probe="status", message="its client is still initializing", blocks_placement=True)
    return Node(
        id=found["ID"],
        name=found["Name"] or found["ID"],
        datacenter=found["Datacenter"],
        node_class=found.get("NodeClass") or "",
        node_pool=found.get("NodePool") or "default",
        cpu_mhz=_field(resources, "Cpu", "CpuShares") or 0,
        memory_mb=_field(resources, "Memory", "MemoryMB") or 0,
        disk_mb=_field(resources, "Disk", "DiskMB") or 0,
        cores=_field(resources, "Cpu", "ReservableCpuCores") or (),
        reserved=Reserved(
            cpu_mhz=_field(kept, "Cpu", "CpuShares") or 0,
            memory_mb=_field(kept, "Memory", "MemoryMB") or 0,
            disk_mb=_field(kept, "Disk", "DiskMB") or 0,
            cores=_field(kept, "Cpu", "ReservedCpuCores") or (),
            ports=_port_numbers(ports),
        ),
        attributes={**(found.get("Attributes") or {}), **dict(_abilities(found)), **dict(_devices(resources))},
        meta=found.get("Meta") or {},
        address=by_network.pop("default", "127.0.0.1"),
        host_networks=by_network,
        host_volumes={name: _volume(each, volumes) for name, each in (found.get("HostVolumes") or {}).items()},
        min_dynamic_port=resources.get("MinDynamicPort") or 20000,
        max_dynamic_port=resources.get("MaxDynamicPort") or 32000,
        notes=(starting,) if found["Status"] == "initializing" else (),
        status="down" if found["Status"] in ("down", "disconnected") else "ready",
        eligible=found.get("SchedulingEligibility") != "ineligible",
        drain=_drain(found.get("DrainStrategy")),
        has_runner=True,
    )


def _field(document: Json, block: str, name: str) -> Any:
    return (document.get(block) or {}).get(name)


def _by_network(addresses: list[Json]) -> dict[str, str]:
    """The first address of each host network under its name, and the others as `name@address`."""
    found: dict[str, str] = {}
    for each in addresses:
        name, address = each["Alias"], each["Address"]
        found[f"{name}@{address}" if name in found else name] = address
    return {name: address for name, address in found.items() if not name.startswith("default@")}


def _port_numbers(ranges: str) -> tuple[int, ...]:
    found = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges)
    return tuple(
        sorted({port for low, high in found for port in range(int(low), min(int(high or low), _MAX_PORT) + 1)})
    )


def _abilities(found: Json) -> Iterator[tuple[str, str]]:
    """Drivers and network modes, which Nomad keeps beside the attributes and serai among them."""
    attributes = found.get("Attributes") or {}
    for name, driver in (found.get("Drivers") or {}).items():
        if driver["Detected"] and not driver["Healthy"]:
            yield f"driver.{name}", f"unhealthy: {driver.get('HealthDescription') or 'no reason given'}"
        elif driver["Detected"] and f"driver.{name}" not in attributes:
            yield f"driver.{name}", "1"
    modes = {network.get("Mode") or "host" for network in found["NodeResources"].get("Networks") or ()}
    if "bridge" not in modes:
        yield "network.mode.bridge", "false"
    for mode in modes:
        if mode.startswith("cni/"):
            yield f"plugins.cni.network.{mode.removeprefix('cni/')}", "true"


def _devices(resources: Json) -> Iterator[tuple[str, str]]:
    for group in resources.get("Devices") or ():
        facts = {_word(name): _device_fact(value) for name, value in (group.get("Attributes") or {}).items()}
        for instance in group.get("Instances") or ():
            key = device.key_of(*device_name(group, instance["ID"]))
            yield (
                key,
                device.HEALTHY if instance["Healthy"] else f"unhealthy: {instance.get('HealthDescription') or ''}",
            )
            yield from ((f"{key}/{name}", value) for name, value in (facts | {"model": group["Name"]}).items())


def device_name(group: Json, instance_id: str) -> tuple[str, str, str]:
    """An instance's vendor, type and ID, in the characters that an attribute's key may have."""
    return _word(group["Vendor"]), _word(group["Type"]), re.sub(r"^\W|[^\w.:-]", "_", instance_id, flags=re.ASCII)


def _word(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text, flags=re.ASCII)


def _device_fact(typed: Json) -> str:
    value = next((typed[kind] for kind in ("Int", "Float", "String", "Bool") if typed.get(kind) is not None), "")
    return str(value).lower() if isinstance(value, bool) else f"{value} {typed.get('Unit') or ''}".strip()


def _volume(offered: Json, volumes: Mapping[str, Json]) -> HostVolume:
    plain = HostVolume(path=offered.get("Path") or "", read_only=bool(offered.get("ReadOnly")))
    if (dynamic := volumes.get(offered.get("ID") or "")) is None:
        return plain
    modes = tuple(dict.fromkeys(each["AccessMode"] for each in dynamic.get("RequestedCapabilities") or ()))
    return plain.changed(id=dynamic["ID"], namespace=dynamic["Namespace"], access_modes=modes)


def _drain(strategy: Json | None) -> Drain | None:
    if not strategy:
        return None
    started_at = seconds(strategy.get("StartedAt")) or 0
    return Drain(
        started_at=started_at,
        deadline_at=started_at if strategy.get("Deadline", 0) < 0 else seconds(strategy.get("ForceDeadline")),
        ignore_system_jobs=bool(strategy.get("IgnoreSystemJobs")),
    )


def history_of(found: Json) -> list[Event]:
    """Those of a node's events that are about its status, its eligibility or a drain, oldest first."""
    return [
        Event(type="node-change", node=found["Name"], node_id=found["ID"], key=key, old=old, new=new, time=time)
        for event in found.get("Events") or ()
        for start, (key, old, new) in _NODE_EVENTS.items()
        if event["Message"].startswith(start) and (time := seconds(event["Timestamp"]))
    ]


def drains_began(found: Json) -> list[float]:
    """When each drain of the node that Nomad still knows of began."""
    latest = (seconds((found.get(key) or {}).get("StartedAt")) for key in ("DrainStrategy", "LastDrain"))
    logged = (each.time for each in history_of(found) if (each.key, each.new) == ("drain", "true"))
    return [*filter(None, latest), *logged]


_NODE_EVENTS = {
    "Node heartbeat missed": ("status", "ready", "down"),
    "Node reregistered": ("status", "down", "ready"),
    "Node marked as ineligible": ("eligibility", "eligible", "ineligible"),
    "Node marked as eligible": ("eligibility", "ineligible", "eligible"),
    "Node drain strategy set": ("drain", "false", "true"),
    "Node drain complete": ("drain", "true", "false"),
    "Node drain disabled": ("drain", "true", "false"),
}


def pool_of(found: Json) -> Pool:
    profile = Profile(
        description=found.get("Description") or "",
        meta=found.get("Meta") or {},
        algorithm=_field(found, "SchedulerConfiguration", "SchedulerAlgorithm") or None,
    )
    return Pool(name=found["Name"], profile=profile)


def scheduler_of(found: Json, pools: Iterable[Pool]) -> SchedulerConfig:
    enabled = found.get("PreemptionConfig") or {"SystemSchedulerEnabled": True}
    return SchedulerConfig(
        algorithm=found.get("SchedulerAlgorithm") or "binpack",
        pool_algorithms={pool.name: pool.algorithm for pool in pools if pool.algorithm},
        paused=bool(found.get("PauseEvalBroker")),
        preempting=tuple(kind for kind, name in _PREEMPTING.items() if enabled.get(f"{name}SchedulerEnabled")),
    )
