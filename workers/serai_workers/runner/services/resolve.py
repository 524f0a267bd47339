"""Working out the address and port that a service block registers."""

import hashlib
from collections.abc import Iterator, Mapping

from serai.model.drivers.docker import advertises_own_address
from serai.model.drivers.kinds import has_own_root
from serai.model.interpolation import interpolate
from serai.model.job import Service, Task
from serai.model.service_instance import id_prefix
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import AllocationContext, Endpoint, ServiceRegistration
from serai_workers.runner.network.ports import find_port, inner_port
from serai_workers.runner.task import environment


def registrations(
    context: AllocationContext,
    task: Task | None,
    driver_address: str = "",
    from_templates: Mapping[str, str] | None = None,
) -> Iterator[ServiceRegistration]:
    """Yields a task's services or, without a task, the group's. An invalid one raises only after the others."""
    services = task.services if task else context.group.services
    if not services:
        return
    if task:
        values, rendered = environment.node_values(context), dict(from_templates or {})
        variables = environment.task_variables(context, task, isolated=has_own_root(task.driver)) | rendered
        values |= variables | environment.with_own(variables, task.env, values) | rendered
    else:
        values = environment.group_values(context)
    refusals = []
    own_address = task and driver_address and advertises_own_address(task.driver, task.config)
    for service in interpolate(services, values):
        if own_address and service.address_mode in ("", "auto") and not service.address:
            service = service.model_copy(update={"address_mode": "driver"})
        try:
            yield _registration(context, service, task.name if task else "", driver_address)
        except RefusedError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]


def _registration(context: AllocationContext, service: Service, owner: str, driver_address: str) -> ServiceRegistration:
    if context.allocation.canary:
        shown = {"tags": service.canary_tags or service.tags, "meta": service.canary_meta or service.meta}
        service = service.model_copy(update=shown)
    address, port = _locate(context, service, service.address_mode, service.port, driver_address)
    checks = []
    for check in service.checks:
        mode = check.address_mode or ("" if service.address else "host")
        checks.append(Endpoint(check, *_locate(context, service, mode, check.port or service.port, driver_address)))
    # A digest keeps the ID safe to put in a URL, whatever the names hold.
    digest = hashlib.sha256(f"{owner}\0{service.name}\0{service.port}".encode()).hexdigest()[:12]
    return ServiceRegistration(id_prefix(context.allocation.id) + digest, service, owner, address, port, tuple(checks))


def _locate(
    context: AllocationContext, service: Service, mode: str, label: str, driver_address: str
) -> tuple[str, int]:
    port = find_port(context.allocation.claim.ports, label)
    if label and not port and not label.isdecimal():
        raise RefusedError(f'the service "{service.name}" names the port "{label}", which the group does not have')
    number = port.value if port else int(label or 0)
    if mode in ("alloc", "alloc_ipv6", "driver"):
        own = driver_address if mode == "driver" and driver_address else context.network.address
        if mode == "alloc_ipv6":
            own = context.network.address_ipv6
        if not own:
            raise RefusedError(f'the service "{service.name}" has address_mode "{mode}", but no such address exists')
        return own, inner_port(port) if port else number
    if service.address and mode != "host":
        return service.address, number
    return (port.address if port else "") or context.node.address, number
