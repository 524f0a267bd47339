"""Services with `provider = "nomad"`, and their checks."""

from collections import defaultdict
from collections.abc import Iterable

from serai.model.allocation import Allocation
from serai.model.event import Event
from serai.model.service_instance import ServiceInstance
from serai_workers.api.shapes.common import Json, indexes

_STATUSES = {"passing": "success", "pending": "pending", "warning": "failure", "critical": "failure"}


def registration(instance: ServiceInstance) -> Json:
    return {
        "ID": instance.id,
        "ServiceName": instance.name,
        "Namespace": instance.namespace,
        "JobID": instance.job_id,
        "AllocID": instance.allocation_id,
        "NodeID": instance.node_id,
        "Datacenter": instance.datacenter,
        "Address": instance.address,
        "Port": instance.port,
        "Tags": instance.tags,
    }


def logged_registration(entry: Event) -> Json:
    """The instance as it was when it came or went."""
    data = entry.data
    instance = ServiceInstance(
        id=data["instance"],
        name=data["service"],
        allocation_id=data["allocation"],
        **{name: data[name] for name in ("datacenter", "address", "port", "tags") if name in data},
        **{name: getattr(entry, name) for name in ("namespace", "job_id", "node", "node_id")},
    )
    return registration(instance) | indexes(entry.index)


def catalogue(instances: Iterable[ServiceInstance]) -> list[Json]:
    tags: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for instance in instances:
        tags[instance.namespace][instance.name].update(instance.tags)
    return [
        {
            "Namespace": namespace,
            "Services": [{"ServiceName": name, "Tags": sorted(found)} for name, found in services.items()],
        }
        for namespace, services in tags.items()
    ]


def checks(allocation: Allocation, instances: Iterable[ServiceInstance]) -> Json:
    results = (
        {
            "ID": f"{instance.id}-{position}",
            "Check": check.name,
            "Service": instance.name,
            "Group": allocation.name,
            "Mode": "readiness" if check.readiness else "healthiness",
            "Status": _STATUSES[check.status],
            "Output": check.output,
        }
        for instance in instances
        for position, check in enumerate(instance.checks)
    )
    return {result["ID"]: result for result in results}
