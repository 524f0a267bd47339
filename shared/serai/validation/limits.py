"""How much one job may hold. These are checked first, so that no other rule meets a job that is too large."""

import math
from typing import Any

from serai.constraints.operators import compile_pattern
from serai.model.artifacts.urls import MAX_HOST_LENGTH, has_overlong_host
from serai.model.job import Affinity, Constraint, Device, Job, Resources, Task, TaskGroup
from serai.model.regexp import compile_cost
from serai.validation.violations import RuleViolation, Violations

MAX_GROUPS = 1_000
MAX_TASKS_IN_GROUP = 200
MAX_SERVICES_IN_GROUP = 200
MAX_CHECKS_IN_GROUP = 500
MAX_PORTS_IN_GROUP = 2_000
MAX_DEVICE_BLOCKS_IN_GROUP = 64
MAX_TOTAL_COUNT = 50_000
MAX_CONFIG_DEPTH = 32
MAX_NAME_LENGTH = 1_000
MAX_CRONS = 100
MAX_CRON_LENGTH = 250
MAX_TEMPLATE_ACTIONS = 50_000
MAX_DELIMITER_LENGTH = 100
MAX_VERSION_BOUNDS = 10_000
# In RE2's instructions, which the time to compile a pattern grows with. An ordinary pattern takes a few dozen.
MAX_REGEXP_SIZE = 100_000


def count_limits(job: Job) -> Violations:
    if len(job.groups) > MAX_GROUPS:
        yield RuleViolation("", f"a job may have {MAX_GROUPS:,} groups; this one has {len(job.groups):,}")
        return
    for index, group in enumerate(job.groups):
        services = [*group.all_services()]
        for what, count, limit in (
            ("tasks", len(group.tasks), MAX_TASKS_IN_GROUP),
            ("services", len(services), MAX_SERVICES_IN_GROUP),
            ("checks", sum(len(service.checks) for service in services), MAX_CHECKS_IN_GROUP),
            ("ports", sum(len(network.ports) for network in group.networks), MAX_PORTS_IN_GROUP),
            ("device blocks", sum(len(task.resources.devices) for task in group.tasks), MAX_DEVICE_BLOCKS_IN_GROUP),
        ):
            if count > limit:
                yield RuleViolation(f".groups.{index}", f"a group may have {limit:,} {what}; this one has {count:,}")


def text_limits(job: Job) -> Violations:
    # Admission copies these texts, into every group or every check.
    if max(len(job.id), len(job.name), len(job.reschedule.delay_function if job.reschedule else "")) > MAX_NAME_LENGTH:
        yield RuleViolation("", f"a name may have {MAX_NAME_LENGTH:,} characters")
    crons = [job.periodic.cron, *job.periodic.crons] if job.periodic else [""]
    if len(crons) - 1 > MAX_CRONS or max(map(len, crons)) > MAX_CRON_LENGTH:
        yield RuleViolation(
            ".periodic", f"a job may have {MAX_CRONS} cron expressions, of {MAX_CRON_LENGTH} characters each"
        )
    yield from _condition_limits(job)
    tasks = [task for group in job.groups for task in group.tasks]
    if any(has_overlong_host(artifact.source) for task in tasks for artifact in task.artifacts):
        yield RuleViolation("", f"the host of an artifact's source may have {MAX_HOST_LENGTH:,} characters")
    templates = [template for task in tasks for template in task.templates]
    if any(max(len(each.left_delimiter), len(each.right_delimiter)) > MAX_DELIMITER_LENGTH for each in templates):
        yield RuleViolation("", f"a template's delimiter may have {MAX_DELIMITER_LENGTH} characters")
    if sum(template.data.count(template.left_delimiter or "{{") for template in templates) > MAX_TEMPLATE_ACTIONS:
        yield RuleViolation("", f"a job's templates may have {MAX_TEMPLATE_ACTIONS:,} actions in all")
    for index, group in enumerate(job.groups):
        names = [group.name, *(task.name for task in group.tasks)]
        names += [name for service in group.all_services() for name in (service.name, service.task)]
        names += [port.host_network for network in group.networks for port in network.ports]
        if max(map(len, names)) > MAX_NAME_LENGTH:
            yield RuleViolation(f".groups.{index}", f"a name may have {MAX_NAME_LENGTH:,} characters")


def _conditions(job: Job) -> list[Constraint | Affinity]:
    owners: list[Job | TaskGroup | Task | Device] = [job, *job.groups]
    for group in job.groups:
        owners += group.tasks
        resources = [task.resources for task in group.tasks]
        resources += [
            s.connect.sidecar_task.resources or Resources()
            for s in group.services
            if s.connect and s.connect.sidecar_task
        ]
        owners += [device for each in resources for device in each.devices]
    return [
        *(each for owner in owners for each in owner.constraints),
        *(each for owner in owners for each in owner.affinities),
    ]


def _condition_limits(job: Job) -> Violations:
    distinct = {(each.attribute, each.operator, each.value) for each in _conditions(job)}
    if any(len(attribute) > MAX_NAME_LENGTH for attribute, operator, _ in distinct if operator == "regexp"):
        yield RuleViolation(
            "", f"the attribute that a regular expression is matched with may have {MAX_NAME_LENGTH:,} characters"
        )
    if (
        sum(value.count(",") + 1 for _, operator, value in distinct if operator in ("version", "semver"))
        > MAX_VERSION_BOUNDS
    ):
        yield RuleViolation("", f"a job's version requirements may have {MAX_VERSION_BOUNDS:,} bounds in all")
    left = MAX_REGEXP_SIZE
    for pattern in (value for _, operator, value in distinct if operator == "regexp"):
        size = compile_cost(pattern)
        if size <= left:
            # One that does not compile may have been given up on for its size.
            size = max(size, getattr(compile_pattern(pattern), "programsize", MAX_REGEXP_SIZE // 5))
        if (left := left - size) < 0:
            yield RuleViolation("", "the job's regular expressions are too large, or too many of them are invalid")
            return


def check_json(settings: dict[str, Any], at: str) -> Violations:
    """Checks that settings with no schema are JSON that can be stored and read back."""
    if settings and (reason := _json_error(settings, MAX_CONFIG_DEPTH)):
        yield RuleViolation(at, f"these settings {reason}")


def _json_error(value: Any, levels_left: int) -> str:
    if value is None or type(value) in (str, bool):
        return ""
    if isinstance(value, int | float):
        return "" if abs(value) < 1e308 and math.isfinite(value) else "hold a number that is too large"
    if not isinstance(value, list | dict):
        return f"hold a {type(value).__name__}, which is not JSON"
    if not levels_left:
        return f"nest more than {MAX_CONFIG_DEPTH} levels deep"
    for item in value.values() if isinstance(value, dict) else value:
        if reason := _json_error(item, levels_left - 1):
            return reason
    return ""
