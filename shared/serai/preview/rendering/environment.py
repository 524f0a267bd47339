"""What a template's `env` can read before placement. The rest is a placeholder, such as `<NOMAD_ALLOC_ID>`."""

from collections.abc import Iterator, Mapping

from serai.model.drivers.kinds import has_own_root, is_host_process
from serai.model.interpolation import interpolate, variable_name
from serai.model.job import Job, Task, TaskGroup
from serai.preview.rendering.masks import MASK

SAMPLE_ADDRESS = "192.0.2.1"
SAMPLE_PORT = "20000"

_OF_THE_NODE = ("node.", "attr.", "meta.", "NOMAD_UPSTREAM_", "NOMAD_ENVOY_")


class Environment(Mapping[str, str]):
    """Iterating leaves out the node's properties, since any name may be one."""

    def __init__(self, job: Job, group: TaskGroup, task: Task, *, samples: bool = False) -> None:
        """With `samples`, a number or an address takes the place of each placeholder, for a template that computes."""
        self._samples = samples
        self.placeholders: set[str] = set()
        """Those that have been handed out."""
        self._values = {name: self._unknown(name) for name in _of_the_allocation(group, task)}
        self._values |= _of_the_job(job, group, task) | self._ports(group)
        for part in port_map if isinstance(port_map := task.config.get("port_map"), list) else [port_map]:
            if isinstance(part, dict):
                self._values |= {f"NOMAD_PORT_{label}": str(port) for label, port in part.items()}
        optional = dict.fromkeys(job.parameterized.meta_optional if job.parameterized else (), "")
        meta = {key: interpolate(value, self) for key, value in (optional | job.meta | group.meta | task.meta).items()}
        if job.parameterized and not job.dispatched:
            meta |= {key: self._unknown(f"NOMAD_META_{key}") for key in job.parameterized.meta_required}
        self._values |= {f"NOMAD_META_{name}": value for key, value in meta.items() for name in (key.upper(), key)}
        self._values |= {variable_name(name): value for name, value in self._values.items()}
        for name, value in task.env.items():
            self._values[variable_name(interpolate(name, self))] = interpolate(value, self)

    def __getitem__(self, name: str) -> str:
        if name in self._values:
            return self._values[name]
        if name.startswith("secret."):
            return MASK
        if name.startswith(_OF_THE_NODE):
            return self._unknown(name)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def _unknown(self, name: str) -> str:
        if not self._samples:
            self.placeholders.add(placeholder := f"<{name}>")
            return placeholder
        if "_ADDR_" in name:
            return f"{SAMPLE_ADDRESS}:{SAMPLE_PORT}"
        if "_IP_" in name or name.endswith("address"):
            return SAMPLE_ADDRESS
        return SAMPLE_PORT if "_PORT_" in name else "1"

    def _ports(self, group: TaskGroup) -> dict[str, str]:
        found: dict[str, str] = {}
        for network in group.networks:
            for port in network.ports:
                address = self._unknown(f"NOMAD_IP_{port.label}")
                outside = str(port.static or self._unknown(f"NOMAD_HOST_PORT_{port.label}"))
                inside = str(port.to) if port.to > 0 else outside
                values = {"IP": address, "ADDR": f"{address}:{outside}", "PORT": inside, "ALLOC_PORT": inside}
                values |= {"HOST_IP": address, "HOST_ADDR": values["ADDR"], "HOST_PORT": outside}
                if network.has_namespace:
                    own = self._unknown(f"NOMAD_ALLOC_IP_{port.label}")
                    interface = self._unknown(f"NOMAD_ALLOC_INTERFACE_{port.label}")
                    values |= {"ALLOC_IP": own, "ALLOC_ADDR": f"{own}:{inside}", "ALLOC_INTERFACE": interface}
                found |= {f"NOMAD_{kind}_{port.label}": value for kind, value in values.items()}
        return found


def _of_the_job(job: Job, group: TaskGroup, task: Task) -> dict[str, str]:
    """With the index of the first allocation, which every group has."""
    resources = task.resources
    found = {
        "NOMAD_NAMESPACE": job.namespace,
        "NOMAD_REGION": job.region,
        "NOMAD_JOB_PARENT_ID": job.id if job.is_parent else job.parent_id,
        "NOMAD_GROUP_NAME": group.name,
        "NOMAD_TASK_NAME": task.name,
        "NOMAD_ALLOC_INDEX": "0",
        "NOMAD_CPU_LIMIT": "" if resources.cores else str(resources.cpu_mhz),
        "NOMAD_MEMORY_LIMIT": str(resources.memory_mb),
        "NOMAD_MEMORY_MAX_LIMIT": str(resources.memory_max_mb) if resources.memory_max_mb > 0 else "",
        "node.region": "global",
    }
    if not job.is_parent:
        found |= {"NOMAD_JOB_ID": job.id, "NOMAD_JOB_NAME": job.name, "NOMAD_ALLOC_NAME": f"{job.id}.{group.name}[0]"}
    if len(job.datacenters) == 1 and "*" not in job.datacenters[0]:
        found |= dict.fromkeys(("NOMAD_DC", "node.datacenter"), job.datacenters[0])
    if has_own_root(task.driver):
        found |= {"NOMAD_ALLOC_DIR": "/alloc", "NOMAD_TASK_DIR": "/local", "NOMAD_SECRETS_DIR": "/secrets"}
    return {name: value for name, value in found.items() if value}


def _of_the_allocation(group: TaskGroup, task: Task) -> Iterator[str]:
    """The names that a task has, whether or not the job alone gives their values."""
    yield from ("NOMAD_JOB_ID", "NOMAD_JOB_NAME", "NOMAD_ALLOC_NAME", "NOMAD_ALLOC_ID", "NOMAD_SHORT_ALLOC_ID")
    yield from ("NOMAD_DC", "NOMAD_CPU_LIMIT", "NOMAD_ALLOC_DIR", "NOMAD_TASK_DIR", "NOMAD_SECRETS_DIR")
    if task.resources.cores:
        yield "NOMAD_CPU_CORES"
    if is_host_process(task.driver):
        yield from ("PATH", "HOME", "USER", "TMPDIR")
    if task.vault and task.vault.env:
        yield "VAULT_TOKEN"
    if task.consul or group.consul:
        yield from ("CONSUL_TOKEN", "CONSUL_HTTP_TOKEN")
    for identity in task.identities:
        if identity.env:
            yield "NOMAD_TOKEN" if identity.name in ("", "default") else f"NOMAD_TOKEN_{identity.name}"
