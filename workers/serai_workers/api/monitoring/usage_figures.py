"""The metrics of each node and each task: CPU and memory in use, beside what was asked for."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from serai.model.allocation import Usage
from serai.model.node import Node
from serai.model.usage import MachineSample, NodeSample, TaskSample
from serai.security.rights import DIRECT
from serai_workers.api.backend import Backend
from serai_workers.api.monitoring.scope import MetricsScope
from serai_workers.api.monitoring.tables import Column, Table


class NodeRow(NamedTuple):
    node: Node
    allocated: Usage
    machine: MachineSample | None


NODE_LABELS = ("node", "node_id", "pool", "datacenter")
NODE_COLUMNS: tuple[Column[NodeRow], ...] = (
    Column("serai_node_cpu_capacity_mhz", "All the CPU of the machine.", lambda row: row.node.cpu_mhz),
    Column("serai_node_cpu_allocatable_mhz", "The CPU that allocations may take.", lambda row: row.node.usable[0]),
    Column(
        "serai_node_cpu_allocated_mhz", "The CPU that its allocations asked for.", lambda row: row.allocated.cpu_mhz
    ),
    Column(
        "serai_node_cpu_used_mhz",
        "The CPU that the whole machine has used since the sample before.",
        lambda row: row.machine and round(row.machine.cpu_share * row.node.cpu_mhz),
    ),
    Column(
        "serai_node_cpu_seconds_total",
        "The time that its cores have been busy since it booted.",
        lambda row: row.machine and row.machine.cpu_s,
    ),
    Column(
        "serai_node_memory_capacity_bytes",
        "All the memory of the machine.",
        lambda row: row.machine.total_memory_bytes if row.machine else row.node.memory_mb << 20,
    ),
    Column(
        "serai_node_memory_allocatable_bytes",
        "The memory that allocations may take.",
        lambda row: row.node.usable[1] << 20,
    ),
    Column(
        "serai_node_memory_allocated_bytes",
        "The memory that its allocations asked for.",
        lambda row: row.allocated.memory_mb << 20,
    ),
    Column(
        "serai_node_memory_used_bytes",
        "The memory of the whole machine that is not available.",
        lambda row: row.machine and row.machine.memory_bytes,
    ),
)

TASK_LABELS = ("namespace", "job_id", "task_group", "task", "alloc_id", "node")
TASK_COLUMNS: tuple[Column[TaskSample], ...] = (
    Column("serai_task_cpu_requested_mhz", "The CPU that it asked for.", attrgetter("requested_cpu_mhz")),
    Column("serai_task_cpu_used_mhz", "The CPU that it has used over the last seconds.", attrgetter("cpu_mhz")),
    Column("serai_task_cpu_seconds_total", "The processor time of its current run.", attrgetter("cpu_s")),
    Column(
        "serai_task_memory_requested_bytes", "The memory that it asked for.", lambda row: row.requested_memory_mb << 20
    ),
    Column(
        "serai_task_memory_limit_bytes",
        "The memory at which it is killed.",
        lambda row: row.memory_limit_mb and row.memory_limit_mb << 20,
    ),
    Column("serai_task_memory_used_bytes", "Its working set.", attrgetter("memory_bytes")),
    Column(
        "serai_task_memory_peak_bytes",
        "The most that any of its runs has held, with cached files.",
        attrgetter("peak_memory_bytes"),
    ),
    Column("serai_task_restarts_total", "Its restarts within this allocation.", attrgetter("restarts")),
    Column(
        "serai_task_oom_killed_timestamp_seconds",
        "When it was killed for memory, if that was within the last ten minutes.",
        attrgetter("oom_killed_at"),
    ),
)


def usage_tables(backend: Backend, scope: MetricsScope) -> list[Table[Any]]:
    """Those that the scope asks for and the caller may read. Nodes that are down have no series."""
    of_nodes, of_tasks = (scope.shows(part, backend.caller.rights) for part in ("nodes", "tasks"))
    if not (of_nodes or of_tasks):
        return []
    # A caller who may not read nodes learns only the names of those that its own allocations show.
    fleet = backend.cluster.as_caller(DIRECT).fleet()
    nodes = scope.nodes_among([node for node in fleet.nodes.values() if node.status != "down"])
    samples = backend.cluster.usage_samples([node.id for node in nodes])
    tables: list[Table[Any]] = [_node_table(nodes, fleet.usage, samples)] if of_nodes else []
    return [*tables, _task_table(fleet.nodes, samples, scope)] if of_tasks else tables


def _node_table(nodes: list[Node], allocated: Mapping[str, Usage], samples: Mapping[str, NodeSample]) -> Table[NodeRow]:
    machines = {node_id: sample.machine for node_id, sample in samples.items()}
    labels = [(node.name, node.id, node.node_pool, node.datacenter) for node in nodes]
    rows = [NodeRow(node, allocated.get(node.id, Usage()), machines.get(node.id)) for node in nodes]
    return Table(NODE_COLUMNS, NODE_LABELS, labels, rows)


def _task_table(nodes: Mapping[str, Node], samples: Mapping[str, NodeSample], scope: MetricsScope) -> Table[TaskSample]:
    labels, rows = [], []
    for node_id, sample in samples.items():
        for allocation_id, (namespace, job_id, group, tasks) in sample.allocations.items():
            if scope.has_job(namespace, job_id):
                for name, task in tasks.items():
                    labels.append((namespace, job_id, group, name, allocation_id, nodes[node_id].name))
                    rows.append(task)
    return Table(TASK_COLUMNS, TASK_LABELS, labels, rows)
