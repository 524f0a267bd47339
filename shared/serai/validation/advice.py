"""Warnings: what a valid job asks for and will not get, and what is probably a mistake."""

from collections.abc import Iterable
from typing import TypeVar

from serai.model.driver_config import DRIVER_CONFIGS, ConfigError
from serai.model.job import Job, Task, TaskGroup
from serai.model.misspelling import suggest
from serai.model.problem import Problem
from serai.validation.features import GROUP_GAPS, JOB_GAPS, TASK_GAPS, Gap
from serai.validation.finding import MAX_PROBLEMS, Finding, Findings, to_problems
from serai.validation.rules.network import networks_of
from serai.validation.rules.policies import check_restart

T = TypeVar("T")

_REPLACED_BY_DISCONNECT = {
    "max_client_disconnect_ns": "lost_after",
    "stop_after_client_disconnect_ns": "stop_on_client_after",
    "prevent_reschedule_on_lost": "replace",
}


def warnings(job: Job) -> list[Problem]:
    """For a job that `admit` returned or accepts."""
    problems = to_problems(job, _findings(job), "warning")
    if job.source is not None:
        for key, (line, column) in list(job.source.unknown_keys.items())[:MAX_PROBLEMS]:
            problems.append(
                Problem(f"unknown key {key[:300]} is ignored", job.source.file, line, column, severity="warning")
            )
    return problems


def _findings(job: Job) -> Findings:
    yield from _gaps(JOB_GAPS, job, "")
    for index, group in enumerate(job.groups):
        at = f".groups.{index}"
        yield from _gaps(GROUP_GAPS, group, at)
        yield from _obsolete(group, at)
        yield from _unknown_names(group, at)
        if job.type == "sysbatch":
            yield from _every_node(job, group, at)
        for number, task in enumerate(group.tasks):
            yield from _gaps(TASK_GAPS, task, f"{at}.tasks.{number}")
            if task.restart != group.restart:
                # Nomad holds only a group's restart block to these rules.
                yield from check_restart(task.restart, f"{at}.tasks.{number}.restart")
            yield from _driver_config(task, f"{at}.tasks.{number}")


def _gaps(gaps: Iterable[Gap[T]], owner: T, at: str) -> Findings:
    for gap in gaps:
        for path, seen in gap.uses(owner):
            feature = gap.named.format(seen) or gap.feature.replace("`", '"')
            hint = ""
            if (
                isinstance(owner, Task)
                and path.startswith(".config.")
                and seen not in DRIVER_CONFIGS[owner.driver].harmless
            ):
                hint = suggest(seen, DRIVER_CONFIGS[owner.driver].model_fields)
            yield Finding(at + path, f"serai does not carry out {feature}: {gap.outcome.replace('`', '')}", hint)


def _obsolete(group: TaskGroup, at: str) -> Findings:
    for name, successor in _REPLACED_BY_DISCONNECT.items():
        if getattr(group, name):
            effect = ", and has no effect" if name.startswith("stop_") else ""
            message = f"{name.removesuffix('_ns')} is obsolete{effect}"
            yield Finding(f"{at}.{name}", message, f"use {successor} in a disconnect block")
    for network, where in networks_of(group, at):
        for name in ("mbits", "device", "cidr", "ip"):
            if getattr(network, name):
                yield Finding(f"{where}.{name}", f"{name} is obsolete, and has no effect")
        if not (network.mode in ("host", "none") or network.has_namespace):
            hint = 'use "host", "bridge", "none" or "cni/<name>"'
            yield Finding(
                f"{where}.mode", f'no node offers the network mode "{network.mode}", so the group waits', hint
            )
    if any(check.advertise for service in group.all_services() for check in service.checks):
        yield Finding(at, "a check's advertise is obsolete, and has no effect")
    for index, volume in enumerate(group.volumes):
        if volume.type not in ("host", "csi"):
            yield Finding(
                f"{at}.volumes.{index}.type", f'volume "{volume.name}" has no known type', 'set type = "host"'
            )
    for number, task in enumerate(group.tasks):
        if task.logs.enabled is not None:
            yield Finding(f"{at}.tasks.{number}.logs.enabled", "enabled is obsolete, and has no effect", "use disabled")
        if task.resources.disk_mb:
            hint = "set ephemeral_disk { size = ... } on the group"
            yield Finding(f"{at}.tasks.{number}.resources.disk_mb", "disk is obsolete, and has no effect", hint)
        for index, template in enumerate(task.templates):
            if template.vault_grace_ns:
                where = f"{at}.tasks.{number}.templates.{index}.vault_grace_ns"
                yield Finding(where, "vault_grace is obsolete, and has no effect")
        if task.resources.iops:
            yield Finding(f"{at}.tasks.{number}.resources.iops", "iops is obsolete, and has no effect")


def _every_node(job: Job, group: TaskGroup, at: str) -> Findings:
    """Nomad refuses these in a system job, and lets them pass in a sysbatch job."""
    uses = [(f"{at}.count", "count")] if group.count > 1 else []
    for owner, where in ((job, ""), (group, at)):
        uses += [(f"{where}.affinities.0", "affinity")] if owner.affinities else []
        uses += [(f"{where}.spreads.0", "spread")] if owner.spreads else []
    uses += [
        (f"{at}.tasks.{number}.affinities.0", "affinity") for number, task in enumerate(group.tasks) if task.affinities
    ]
    for where, name in uses:
        yield Finding(where, f"a sysbatch job runs once on every node, so {name} has no effect")


def _unknown_names(group: TaskGroup, at: str) -> Findings:
    """Nomad accepts these jobs and fails them on the node."""
    labels = {port.label for network, _ in networks_of(group, at) for port in network.ports}
    for index, service in enumerate(group.services):
        if service.task and group.task(service.task) is None:
            yield Finding(f"{at}.services.{index}.task", f'the group has no task "{service.task}"')
    uses = [(service.port, f"{at}.services.{index}.port") for index, service in enumerate(group.services)]
    uses = [(port, where) for port, where in uses if port and not port.isdigit()]
    for number, task in enumerate(group.tasks):
        if task.driver == "docker" and isinstance(ports := task.config.get("ports"), list):
            uses += [(str(port), f"{at}.tasks.{number}.config.ports") for port in ports]
    for port, where in uses:
        if port not in labels and "${" not in port:
            yield Finding(where, f'no network has a port "{port}", so the allocation will fail', suggest(port, labels))


def _driver_config(task: Task, at: str) -> Findings:
    if (driver := DRIVER_CONFIGS.get(task.driver)) is None:
        return
    known = driver.model_fields
    try:
        driver.read({name: value for name, value in task.config.items() if name in known})
    except ConfigError as error:
        # A value that is filled in on the node may yet have the right type.
        flawed = [name for name in task.config if f'"{name}' in str(error)]
        if not any("${" in str(task.config[name]) for name in flawed):
            yield Finding(f"{at}.config" + (f".{flawed[0]}" if flawed else ""), f"the task will fail: {error}")
