"""The checks that a group puts to a node, in the order in which a placement failure counts them."""

from collections.abc import Iterable, Iterator

from serai.constraints.operators import DISTINCT
from serai.model.job import Constraint, Job, TaskGroup, builtin_proxy
from serai.scheduling.feasibility import checks
from serai.scheduling.feasibility.checks import NodeCheck
from serai.scheduling.feasibility.demand import ports_of
from serai.scheduling.feasibility.devices import device_checks
from serai.scheduling.fleet.column import Mask
from serai.scheduling.fleet.table import NodeTable


def scope_of(job: Job) -> tuple[NodeCheck, NodeCheck]:
    """The checks of the job's pool and datacenters. A node that fails one is counted under no label."""
    return checks.in_pool(job.node_pool or "default"), checks.in_datacenters(tuple(job.datacenters or ("*",)))


def check_of(constraint: Constraint) -> NodeCheck:
    lenient = constraint.implied_by and constraint.attribute.startswith(checks.CNI_VERSION)
    build = checks.has_cni_plugin if lenient else checks.matches
    return build(constraint.attribute, constraint.operator, constraint.value)


def filters_of(job: Job, group: TaskGroup, index: int | None = None) -> list[NodeCheck]:
    """The group's checks, in order. `index` is the allocation's, which only a `per_alloc` volume cares about."""
    found = _constraints(job.constraints)
    found += _drivers(group)
    found += _constraints(group.constraints)
    for task in group.tasks:
        found += _constraints(task.constraints)
    constrained = frozenset(key for check in found if check.kind == "constraint" for key in check.reads)
    found += _device_network_and_volume_checks(job, group, index)
    found.append(checks.tolerates(constrained))
    return list(dict.fromkeys(found))


def conditions_of(job: Job, group: TaskGroup, index: int | None = None) -> list[NodeCheck]:
    return [*scope_of(job), *filters_of(job, group, index)]


def passing(table: NodeTable, conditions: Iterable[NodeCheck], among: Mask) -> Mask:
    mask = among.copy()
    for check in conditions:
        mask &= check.where(table)
    return mask


def _constraints(constraints: list[Constraint]) -> list[NodeCheck]:
    return [check_of(constraint) for constraint in constraints if constraint.operator not in DISTINCT]


def _drivers(group: TaskGroup) -> Iterator[NodeCheck]:
    needed = {task.driver for task in group.tasks if not builtin_proxy.can_replace_envoy(group, task)}
    for task in group.tasks:
        yield (checks.has_driver if task.driver in needed else checks.has_driver_or_builtin_proxy)(task.driver)


def _device_network_and_volume_checks(job: Job, group: TaskGroup, index: int | None) -> Iterator[NodeCheck]:
    yield from device_checks(group)
    for network in group.networks:
        if (kind := network.mode.partition("/")[0]) in ("bridge", "cni", "none"):
            yield checks.allows_network_mode(kind)
        if network.mode.startswith("cni/"):
            yield checks.has_cni_network(network.mode.removeprefix("cni/"))
    for port in ports_of(group):
        if port.host_network != "default":
            yield checks.has_host_network(port.host_network, port.label)
    for volume in group.volumes:
        if volume.type == "csi":
            yield checks.unsupported(f'missing CSI volume "{volume.source}"', f'CSI volume "{volume.source}"')
            continue
        indexed = volume.per_alloc and index is not None
        source, any_index = volume.source + f"[{index}]" * indexed, volume.per_alloc and not indexed
        yield checks.has_host_volume(
            source, not volume.read_only, any_index, job.namespace or "default", volume.access_mode
        )
