"""Settings that serai carries out elsewhere, or would, and that have no effect where the job puts them."""

from collections.abc import Iterable

from serai.model.drivers.kinds import is_host_process
from serai.model.job import Block, Check, Job, Service, Task, TaskGroup, Template
from serai.model.job.schema import fields_of
from serai.validation.rules.network import networks_of
from serai.validation.violations import RuleViolation, Violations

_TLS = ("tls_server_name", "tls_skip_verify")
_BY_CHECK_TYPE = {
    "http": ("path", "protocol", "method", "header", "body", *_TLS),
    "grpc": ("grpc_service", "grpc_use_tls", *_TLS),
    "script": ("command", "args"),
}
_TYPE_SPECIFIC = tuple(dict.fromkeys(name for names in _BY_CHECK_TYPE.values() for name in names))
_CONSUL_ONLY = ("enable_tag_override", "tagged_addresses", "weights", "kind", "cluster")


def settings_without_effect(job: Job) -> Violations:
    if job.multiregion is not None:
        yield from _no_effect(job.multiregion, ["strategy"], ".multiregion", "in serai's one region")
    for index, group in enumerate(job.groups):
        at = f".groups.{index}"
        if group.update is not None and not job.is_system:
            yield from _no_effect(group.update, ["stagger_ns"], f"{at}.update", "unless the job is a system job")
        yield from _networks(group, at)
        for number, service in enumerate(group.services):
            yield from _service(service, f"{at}.services.{number}")
        for number, task in enumerate(group.tasks):
            yield from _task(task, f"{at}.tasks.{number}")


def _no_effect(block: Block, names: Iterable[str], at: str, where: str) -> Violations:
    """A violation for each of those fields that is neither empty nor at its default."""
    wanted = set(names)
    for spec in fields_of(type(block)):
        if spec.name in wanted and (value := getattr(block, spec.name)) and value != spec.default:
            yield RuleViolation(f"{at}.{spec.name}", f"{spec.hcl} has no effect {where}")


def _networks(group: TaskGroup, at: str) -> Violations:
    for network, where in networks_of(group, at):
        if network is not group.network:
            yield from _no_effect(network, ("hostname", "dns", "cni"), where, "outside the group's first network")
        elif network.mode in ("", "host"):
            yield from _no_effect(network, ("hostname", "cni"), where, 'in the network mode "host"')


def _task(task: Task, at: str) -> Violations:
    for index, service in enumerate(task.services):
        yield from _service(service, f"{at}.services.{index}")
    for index, template in enumerate(task.templates):
        yield from _template(template, f"{at}.templates.{index}")
    for index, mount in enumerate(task.volume_mounts if is_host_process(task.driver) else ()):
        yield from _no_effect(mount, ["selinux_label"], f"{at}.volume_mounts.{index}", f"with {task.driver}")


def _template(template: Template, at: str) -> Violations:
    for name, mode in (("change_signal", "signal"), ("change_script", "script")):
        if template.change_mode != mode:
            yield from _no_effect(template, [name], at, f'unless change_mode is "{mode}"')


def _service(service: Service, at: str) -> Violations:
    if service.provider == "nomad":
        yield from _no_effect(service, _CONSUL_ONLY, at, 'with provider = "nomad"')
    for index, check in enumerate(service.checks):
        yield from _check(check, service, f"{at}.checks.{index}")
    ingress = service.gateway and service.gateway.ingress
    for index, listener in enumerate(ingress.listeners if ingress else ()):
        for number, routed in enumerate(listener.services):
            if routed.tls is not None:
                where = f"{at}.connect.gateway.ingress.listeners.{index}.services.{number}.tls"
                others = (spec.name for spec in fields_of(type(routed.tls)) if spec.name != "sds")
                yield from _no_effect(routed.tls, others, where, "in a service's tls, which takes only sds")


def _check(check: Check, service: Service, at: str) -> Violations:
    kind = check.type.lower()
    # An exposed check's path and protocol are the proxy's to serve.
    used = (*_BY_CHECK_TYPE.get(kind, ()), *(("path", "protocol") if check.expose else ()))
    yield from _no_effect(
        check, (name for name in _TYPE_SPECIFIC if name not in used), at, f'on a check of type "{kind}"'
    )
    if service.provider == "nomad":
        yield from _no_effect(check, ("initial_status", "notes"), at, 'with provider = "nomad"')


def sysbatch_settings(job: Job, group: TaskGroup, at: str) -> Violations:
    """Nomad refuses these in a system job, and lets them pass in a sysbatch job."""
    uses = [(f"{at}.count", "count")] if group.count > 1 else []
    for owner, where in ((job, ""), (group, at)):
        uses += [(f"{where}.affinities.0", "affinity")] if owner.affinities else []
        uses += [(f"{where}.spreads.0", "spread")] if owner.spreads else []
    uses += [
        (f"{at}.tasks.{number}.affinities.0", "affinity") for number, task in enumerate(group.tasks) if task.affinities
    ]
    for where, name in uses:
        yield RuleViolation(where, f"a sysbatch job runs once on every node, so {name} has no effect")


def unusable_services(group: TaskGroup, at: str) -> Violations:
    for index, service in enumerate(group.services):
        if service.task and group.task(service.task) is None:
            yield RuleViolation(f"{at}.services.{index}.task", f'the group has no task "{service.task}"')
    if group.network is not None and group.network.mode not in ("", "host", "none"):
        return
    for number, task in enumerate(group.tasks):
        for index, service in enumerate(task.services if is_host_process(task.driver) else ()):
            if "driver" in (service.address_mode, *(check.address_mode for check in service.checks)):
                message = f'{task.driver} has no address for address_mode "driver", so the service is never registered'
                yield RuleViolation(f"{at}.tasks.{number}.services.{index}", message)
