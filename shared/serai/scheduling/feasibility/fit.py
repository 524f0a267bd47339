"""Whether a node has room for a demand, and what the demand then claims."""

from random import Random

import numpy as np
from numpy.typing import NDArray

from serai.model.allocation import Claim, Usage, core_token
from serai.model.node import Node
from serai.scheduling.feasibility.demand import Demand
from serai.scheduling.feasibility.devices import DEVICES_LABEL, assign_devices, lacks_devices
from serai.scheduling.feasibility.ports import assign_ports, port_shortage
from serai.scheduling.feasibility.volumes import volume_uses, writer_shortage
from serai.scheduling.fleet.column import Mask, Rows
from serai.scheduling.fleet.table import NodeTable, core_mhz

DIMENSIONS = ("cpu", "memory", "disk")


def size_on(demand: Demand, node: Node) -> tuple[int, int, int]:
    cpu_mhz = demand.cpu_mhz + demand.cores * core_mhz(node) if demand.cores else demand.cpu_mhz
    return cpu_mhz, demand.memory_mb, demand.disk_mb


def sizes_on(demand: Demand, table: NodeTable, rows: Rows) -> NDArray[np.int64]:
    """`size_on` for many nodes, in a shape that adds to `table.used[:, rows]`."""
    sizes = np.array([[demand.cpu_mhz], [demand.memory_mb], [demand.disk_mb]], np.int64)
    if demand.cores:
        sizes = sizes.repeat(len(rows), axis=1)
        sizes[0] += demand.cores * table.core_mhz[rows]
    return sizes


def resources_fit(demand: Demand, table: NodeTable, rows: Rows) -> Mask:
    """Which of the rows have the CPU, memory and disk. It says nothing of ports, cores and devices."""
    return np.asarray((table.used[:, rows] + sizes_on(demand, table, rows) <= table.usable[:, rows]).all(axis=0))


def free_cores(node: Node, held: frozenset[str]) -> list[int]:
    return [core for core in node.cores if core not in node.reserved.cores and core_token(core) not in held]


def exclusive_shortage(demand: Demand, node: Node, held: frozenset[str]) -> str | None:
    if demand.ports and (label := port_shortage(demand.ports, node, held)):
        return label
    if demand.volumes and (label := writer_shortage(demand.volumes, held)):
        return label
    if demand.devices and lacks_devices(demand.devices, node, held):
        return DEVICES_LABEL
    return "cores" if demand.cores and len(free_cores(node, held)) < demand.cores else None


def shortage(demand: Demand, node: Node, usage: Usage) -> str | None:
    """The first dimension that is exhausted, or None if the demand fits."""
    if label := exclusive_shortage(demand, node, usage.held):
        return label
    for name, size, used, usable in zip(DIMENSIONS, size_on(demand, node), usage[:3], node.usable, strict=True):
        if used + size > usable:
            return name
    return None


def claim_on(demand: Demand, node: Node, held: frozenset[str], random: Random) -> Claim:
    """The resources, cores, ports, volumes and devices that one copy takes on a node, which has no `shortage`."""
    cpu_mhz, memory_mb, disk_mb = size_on(demand, node)
    return Claim(
        cpu_mhz=cpu_mhz,
        memory_mb=memory_mb,
        disk_mb=disk_mb,
        ports=assign_ports(demand.ports, node, held, random) if demand.ports else (),
        cores=tuple(free_cores(node, held)[: demand.cores]) if demand.cores else (),
        volumes=tuple(volume_uses(demand.volumes, node, random)) if demand.volumes else (),
        devices=assign_devices(demand.devices, node, held) if demand.devices else (),
    )
