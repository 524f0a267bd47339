"""Why a valid job's group is known not to start, whichever node it is offered.

Nomad accepts these jobs too, so each reason is a warning unless the submitter asks for strictness.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from serai.model.job import Job, Network, Service, Task, TaskGroup
from serai.model.job.schema import fields_of
from serai.model.job.signals import SIGNALS
from serai.model.misspelling import suggest
from serai.validation.node_keys import false_constraints
from serai.validation.rules.network import port_labels
from serai.validation.task_failures import task_failures
from serai.validation.template_mistakes import template_findings
from serai.validation.unsupported import UNSUPPORTED_IN_GROUP, UNSUPPORTED_IN_TASK, unsupported_uses
from serai.validation.violations import RuleViolation, Violations, shortened

MAX_REASONS = 10
_FAILS = "so the allocation will fail"


def start_failures(job: Job, *, with_advice: bool = False) -> dict[str, list[str]]:
    """The groups of an admitted job that are known not to start, by name, each with up to ten reasons.

    A driver that serai lacks is no such reason, since a runner of the user's own may bring it.
    `with_advice` ends each reason with what to change.
    """
    if job.is_foreign:
        return {}
    of_job = list(islice(false_constraints(job.constraints, ""), MAX_REASONS))
    reasons, of_templates = {}, defaultdict(list)
    for finding in template_findings(job):
        if finding.certain:
            of_templates[finding.group].append(finding.violation)
    for index, group in enumerate(job.groups):
        violations = islice(chain(of_job, _group_failures(group, ""), of_templates[index]), MAX_REASONS)
        if texts := list(dict.fromkeys(_reason(group, violation, with_advice) for violation in violations)):
            reasons[group.name] = texts
    return reasons


def failures(job: Job) -> Violations:
    """The reasons of `start_failures`, all of them, and each mistake in a template, with their places in the job."""
    yield from false_constraints(job.constraints, "")
    for index, group in enumerate(job.groups):
        yield from _group_failures(group, f".groups.{index}")
    for index, violation, _ in template_findings(job):
        yield violation._replace(at=f".groups.{index}{violation.at}")


def missing_drivers(job: Job) -> Violations:
    for index, group in enumerate(job.groups):
        for number, task in enumerate(group.tasks):
            yield from unsupported_uses(
                UNSUPPORTED_IN_TASK, "needs own runner", task, f".groups.{index}.tasks.{number}"
            )


def _reason(group: TaskGroup, violation: RuleViolation, with_advice: bool) -> str:
    steps = violation.at.split(".")
    task = f'task "{group.tasks[int(steps[2])].name}": ' if steps[1:2] == ["tasks"] else ""
    reason = shortened(task + violation.message)
    if not with_advice:
        return reason
    hint = violation.hint if isinstance(violation.hint, str) else violation.hint()
    return f"{reason} ({shortened(hint or f'change or remove `{_as_written(violation.at)}`')})"


def _as_written(at: str) -> str:
    """A path within a group in the words of a job file, and without the task: `config.cpuset_cpus`, `template`."""
    specs, names = fields_of(TaskGroup), []
    for step in (step for step in at.split(".")[1:] if not step.isdecimal()):
        spec = next((spec for spec in specs if spec.name == step), None)
        names.append(spec.hcl or step if spec else step)
        specs = fields_of(spec.block) if spec else ()
    return ".".join(names).removeprefix("task.")


def _group_failures(group: TaskGroup, at: str) -> Violations:
    labels = port_labels(group)
    yield from unsupported_uses(UNSUPPORTED_IN_GROUP, "never starts", group, at)
    yield from false_constraints(group.constraints, at)
    if group.network is not None:
        yield from _network(group.network, f"{at}.networks.0")
    for index, service in enumerate(group.services):
        yield from _service(group, service, labels, f"{at}.services.{index}")
    for number, task in enumerate(group.tasks):
        where = f"{at}.tasks.{number}"
        yield from unsupported_uses(UNSUPPORTED_IN_TASK, "never starts", task, where)
        yield from false_constraints(task.constraints, where)
        yield from _unknown_signals(task, where)
        yield from task_failures(group, task, labels, where)


def _unknown_signals(task: Task, at: str) -> Violations:
    uses = [(task.kill_signal, ".kill_signal")]
    uses += [
        (template.change_signal, f".templates.{index}.change_signal")
        for index, template in enumerate(task.templates)
        if template.change_mode == "signal"
    ]
    for name, where in uses:
        if name and name.strip() not in SIGNALS:
            message = f'no node offers the signal "{name}", so the group waits'
            yield RuleViolation(at + where, message, partial(suggest, name, SIGNALS))


def _network(network: Network, at: str) -> Violations:
    own_namespace = network.mode not in ("", "host")
    if own_namespace and not (network.mode == "none" or network.has_namespace or "${" in network.mode):
        hint = 'use "host", "bridge", "none" or "cni/<name>"'
        yield RuleViolation(f"{at}.mode", f'no node offers the network mode "{network.mode}", {_FAILS}', hint)
    words = [(network.hostname, "hostname")] if own_namespace and network.hostname else []
    for name in ("servers", "searches", "options") if network.dns else ():
        words += [(text, f"dns.{name}") for text in getattr(network.dns, name)]
    for text, where in words:
        if "${" not in text and (text.split() != [text] or not text.isprintable()):
            yield RuleViolation(f"{at}.{where}", f'"{text}" is not one word, {_FAILS}')
    for key, value in network.cni.args.items() if network.cni and own_namespace else ():
        if not key or "=" in key or "\0" in key + value:
            yield RuleViolation(f"{at}.cni.args", f'the CNI argument "{key}" cannot be passed to a plugin, {_FAILS}')


def _service(group: TaskGroup, service: Service, labels: set[str], at: str) -> Violations:
    """Why a group's service cannot be registered, which has to happen before the first task starts."""
    for label, where in _ports_named(service):
        if label not in labels and "${" not in label:
            yield RuleViolation(
                at + where, f'no network has a port "{label}", {_FAILS}', partial(suggest, label, labels)
            )
    if group.network is None or group.network.mode in ("", "host", "none"):
        modes = [(service.address_mode, "")]
        modes += [(check.address_mode, f".checks.{index}") for index, check in enumerate(service.checks)]
        for mode, where in modes:
            if mode in ("alloc", "alloc_ipv6", "driver"):
                message = f'address_mode "{mode}" needs a group with an address of its own, {_FAILS}'
                yield RuleViolation(f"{at}{where}.address_mode", message, 'set mode = "bridge" in the group\'s network')


def _ports_named(service: Service) -> Iterator[tuple[str, str]]:
    """Each port label that the service uses, with its path."""
    uses = [(service.port, ".port")]
    uses += [(check.port, f".checks.{index}.port") for index, check in enumerate(service.checks)]
    if (sidecar := service.sidecar) is not None:
        if sidecar.port:
            yield sidecar.port, ".connect.sidecar_service.port"
        for index, path in enumerate(sidecar.proxy.expose.paths if sidecar.proxy.expose else ()):
            uses.append((path.listener_port, f".connect.sidecar_service.proxy.expose.paths.{index}.listener_port"))
    yield from ((port, where) for port, where in uses if port and not port.isdecimal())
