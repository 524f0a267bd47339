"""What a node and an allocation are using. A tick is 1 MHz."""

from collections.abc import Mapping

from serai.model.node import Node
from serai.model.runner_request import MachineUse, TaskUse
from serai_workers.api.shapes.common import Json, nanoseconds


def host(use: MachineUse, node: Node, now: float) -> Json:
    return {
        "Timestamp": nanoseconds(now),
        "Uptime": use.uptime_s,
        "CPU": [
            {"CPU": f"cpu{core}", "TotalPercent": busy, "Idle": 100 - busy}
            for core, busy in enumerate(use.core_percents)
        ],
        "CPUTicksConsumed": _ticks(sum(use.core_percents), node),
        "Memory": {
            "Total": use.memory_bytes,
            "Available": use.available_bytes,
            "Used": use.memory_bytes - use.available_bytes,
            "Free": use.free_bytes,
        },
        "DiskStats": [
            {
                "Device": device,
                "Mountpoint": disk.mount,
                "Size": disk.total_bytes,
                "Used": disk.used_bytes,
                "Available": disk.free_bytes,
                "UsedPercent": 100 * disk.used_bytes / max(1, disk.total_bytes),
            }
            for device, disk in use.disks.items()
        ],
    }


def allocation(tasks: Mapping[str, TaskUse], node: Node, now: float) -> Json:
    def together(*uses: TaskUse) -> Json:
        percent = sum(use.cpu_percent for use in uses)
        cpu = {"Percent": percent, "TotalTicks": _ticks(percent, node), "Measured": ["Percent"]}
        memory = {"RSS": sum(use.rss_bytes for use in uses), "Measured": ["RSS"]}
        return {"ResourceUsage": {"CpuStats": cpu, "MemoryStats": memory}, "Timestamp": nanoseconds(now)}

    return together(*tasks.values()) | {"Tasks": {name: together(use) for name, use in tasks.items()}}


def _ticks(percent_of_a_core: float, node: Node) -> float:
    return percent_of_a_core / 100 * node.cpu_mhz / max(1, len(node.cores))
