"""A task's environment, and the `${...}` that read it."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from serai.model.interpolation import interpolate, variable_name
from serai.model.job import Task
from serai.model.job_meta import AFTER
from serai_workers.runner.extensions import AllocationContext
from serai_workers.runner.network.cni import INTERFACE
from serai_workers.runner.network.ports import inner_port
from serai_workers.runner.task.devices import device_variables

REGION = "global"

# Linux starts no program with a variable of over 128 KiB, which a list of thousands of dependencies would be.
_MAX_AFTER_LENGTH = 32 << 10


def host_and_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def node_values(context: AllocationContext) -> dict[str, str]:
    """What `${node.*}`, `${attr.*}` and `${meta.*}` read. As in Nomad, only tasks can read the region."""
    return context.node.properties() | {"node.region": REGION}


def cores_of(context: AllocationContext, task: Task) -> tuple[int, ...]:
    names = [other.name for other in context.group.tasks]
    earlier = sum(other.resources.cores for other in context.group.tasks[: names.index(task.name)])
    cores = context.allocation.claim.cores
    # Tasks that never run at the same time share the claim's cores.
    return tuple(cores[(earlier + offset) % len(cores)] for offset in range(task.resources.cores)) if cores else ()


def cpu_mhz_of(context: AllocationContext, task: Task) -> int:
    """The task's CPU in MHz: what it asked for, or what its reserved cores come to."""
    node = context.node
    return task.resources.cpu_mhz or len(cores_of(context, task)) * node.cpu_mhz // max(1, len(node.cores))


def cpuset(cores: Sequence[int]) -> str:
    """The cores in the kernel's list form, such as `0-2,7`."""
    runs = ([core for _, core in run] for _, run in groupby(enumerate(sorted(set(cores))), lambda at: at[1] - at[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def group_variables(context: AllocationContext) -> dict[str, str]:
    allocation, job = context.allocation, context.job
    found = {
        "NOMAD_ALLOC_ID": allocation.id,
        "NOMAD_SHORT_ALLOC_ID": allocation.id[:8],
        "NOMAD_ALLOC_NAME": allocation.name,
        "NOMAD_ALLOC_INDEX": str(allocation.index),
        "NOMAD_GROUP_NAME": allocation.group,
        "NOMAD_JOB_ID": job.id,
        "NOMAD_JOB_NAME": job.name,
        "NOMAD_NAMESPACE": job.namespace,
        "NOMAD_REGION": job.region,
        "NOMAD_DC": context.node.datacenter,
    }
    if job.parent_id:
        found["NOMAD_JOB_PARENT_ID"] = job.parent_id
    found |= _ports(context) | dict(context.network.env)
    return found | _meta(context, [job.meta, context.group.meta], found)


def group_values(context: AllocationContext) -> dict[str, str]:
    """What `${...}` can read in a block of the group."""
    return node_values(context) | group_variables(context)


def _ports(context: AllocationContext) -> dict[str, str]:
    found: dict[str, str] = {}
    for port in context.allocation.claim.ports:
        address, inside = port.address or context.node.address, inner_port(port)
        values: dict[str, object] = {
            "IP": address,
            "HOST_IP": address,
            "ADDR": host_and_port(address, port.value),
            "HOST_ADDR": host_and_port(address, port.value),
            "HOST_PORT": port.value,
            "PORT": inside,
            "ALLOC_PORT": inside,
        }
        if own := context.network.address:
            values |= {"ALLOC_IP": own, "ALLOC_ADDR": host_and_port(own, inside), "ALLOC_INTERFACE": INTERFACE}
        found |= {f"NOMAD_{kind}_{port.label}": str(value) for kind, value in values.items()}
    return found


def _meta(context: AllocationContext, layers: Sequence[Mapping[str, str]], known: Mapping[str, str]) -> dict[str, str]:
    optional = context.job.parameterized.meta_optional if context.job.parameterized else []
    merged = dict.fromkeys(optional, "") | {key: value for layer in layers for key, value in layer.items()}
    if len(merged.get(AFTER, "")) > _MAX_AFTER_LENGTH:
        del merged[AFTER]
    values = interpolate(merged, node_values(context) | dict(known)) if merged else {}
    return {f"NOMAD_META_{name}": value for key, value in values.items() for name in (key.upper(), key)}


def folder_variables(context: AllocationContext, task: Task, *, isolated: bool) -> dict[str, str]:
    shared, own = ("", "") if isolated else (context.folder, context.folder / task.name)
    return {
        "NOMAD_ALLOC_DIR": f"{shared}/alloc",
        "NOMAD_TASK_DIR": f"{own}/local",
        "NOMAD_SECRETS_DIR": f"{own}/secrets",
    }


def task_variables(context: AllocationContext, task: Task, *, isolated: bool) -> dict[str, str]:
    resources = task.resources
    found = group_variables(context) | folder_variables(context, task, isolated=isolated)
    found |= device_variables(context, task) | {
        "NOMAD_TASK_NAME": task.name,
        "NOMAD_CPU_LIMIT": str(cpu_mhz_of(context, task)),
        "NOMAD_MEMORY_LIMIT": str(resources.memory_mb),
    }
    if resources.memory_max_mb > 0:
        found["NOMAD_MEMORY_MAX_LIMIT"] = str(resources.memory_max_mb)
    if cores := cores_of(context, task):
        found["NOMAD_CPU_CORES"] = cpuset(cores)
    port_map = task.config.get("port_map")
    for part in port_map if isinstance(port_map, list) else [port_map]:
        if isinstance(part, dict):
            found |= {f"NOMAD_PORT_{label}": str(port) for label, port in part.items()}
    return found | _meta(context, [context.job.meta, context.group.meta, task.meta], found)


def with_own(variables: Mapping[str, str], own: Mapping[str, str], properties: Mapping[str, str]) -> dict[str, str]:
    """Add a task's `env` block. Each entry can read the node, what serai sets, and the entries before it."""
    env = {variable_name(name): value for name, value in variables.items()}
    known = {**properties, **variables, **env}
    for name, value in own.items():
        known[name] = env[variable_name(interpolate(name, known))] = interpolate(value, known)
    return env
