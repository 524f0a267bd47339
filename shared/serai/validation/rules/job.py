"""Rules on the job as a whole."""

import re
from base64 import b64decode

from serai.model.job import Job, Parameterized, Periodic
from serai.model.job.cron import parse_cron
from serai.model.job.timetable import time_zone
from serai.validation.limits import MAX_TOTAL_COUNT
from serai.validation.rules.group import check_group
from serai.validation.rules.meta import check_meta
from serai.validation.rules.placement import check_affinities, check_constraints, check_spreads
from serai.validation.violations import RuleViolation, Violations, one_of, repeats

TYPES = ("service", "batch", "system", "sysbatch")
_MAX_DESCRIPTION_LENGTH = 1000


def check_job(job: Job) -> Violations:
    yield from _identity(job)
    yield from _settings(job)
    yield from check_meta(job)
    yield from check_constraints(job.constraints, "")
    yield from check_affinities(job, job.affinities, "")
    yield from check_spreads(job, job.spreads, "")
    if job.periodic is not None:
        yield from _periodic(job, job.periodic)
    if job.parameterized is not None:
        yield from _parameterized(job, job.parameterized)
    if not job.groups:
        yield RuleViolation("", "the job has no group", 'add group "name" { task "name" { ... } }')
    for index in repeats(group.name for group in job.groups):
        yield RuleViolation(f".groups.{index}", f'there is already a group "{job.groups[index].name}"')
    if (total := sum(group.count for group in job.groups)) > MAX_TOTAL_COUNT:
        largest = max(range(len(job.groups)), key=lambda index: job.groups[index].count)
        yield RuleViolation(
            f".groups.{largest}.count", f"a job's counts may add up to {MAX_TOTAL_COUNT:,}, not {total:,}"
        )
    for index, group in enumerate(job.groups):
        yield from check_group(job, group, f".groups.{index}")


def _identity(job: Job) -> Violations:
    if not job.id:
        yield RuleViolation(".id", "the job has no ID")
    elif " " in job.id:
        yield RuleViolation(".id", "a job's ID may not contain a space", f'use "{job.id.replace(" ", "-")}"')
    if "\0" in job.id or "\0" in job.name:
        yield RuleViolation(".id", "a job's ID and name may not contain a null character")
    if not re.fullmatch(r"[a-zA-Z0-9-]{1,128}", job.namespace):
        yield RuleViolation(".namespace", f'namespace "{job.namespace}" must be 1 to 128 letters, digits and dashes')
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", job.node_pool):
        yield RuleViolation(
            ".node_pool", f'node pool "{job.node_pool}" must be 1 to 128 letters, digits, dashes and underscores'
        )


def _settings(job: Job) -> Violations:
    if job.type not in TYPES:
        yield one_of(".type", "a job's type", job.type, TYPES)
    if not 1 <= job.priority <= 100:
        yield RuleViolation(".priority", f"priority must be from 1 to 100, not {job.priority}")
    if "" in job.datacenters:
        yield RuleViolation(".datacenters", "a datacenter's name may not be empty")
    if job.ui is not None and len(job.ui.description.encode(errors="replace")) > _MAX_DESCRIPTION_LENGTH:
        yield RuleViolation(".ui.description", f"a description may have {_MAX_DESCRIPTION_LENGTH:,} bytes")
    if job.multiregion is not None and job.multiregion.regions:
        yield RuleViolation(".multiregion", "serai runs one region", "submit the job to each region's own serai")
    if job.dispatched and not job.admitted:
        yield RuleViolation(".dispatched", "a job cannot be submitted as dispatched", "use `serai job dispatch`")
    if job.payload_base64:
        try:
            b64decode(job.payload_base64, validate=True)
        except ValueError:
            yield RuleViolation(".payload_base64", "the payload is not base64")


def _periodic(job: Job, periodic: Periodic) -> Violations:
    if not job.is_batch:
        yield RuleViolation(".periodic", "only a batch or sysbatch job can be periodic", 'set type = "batch"')
    if not periodic.enabled:
        return
    if periodic.cron and periodic.crons:
        yield RuleViolation(".periodic.cron", 'give "cron" or "crons", not both')
    elif not periodic.expressions:
        yield RuleViolation(".periodic", "a periodic job needs a timetable", 'add crons = ["0 * * * *"]')
    if periodic.spec_type != "cron":
        yield one_of(".periodic.spec_type", "SpecType", periodic.spec_type, ("cron",))
    try:
        time_zone(periodic.time_zone)
    except ValueError as error:
        yield RuleViolation(".periodic.time_zone", str(error), 'use a name such as "Europe/Paris"')
    for expression in periodic.expressions:
        try:
            parse_cron(expression)
        except ValueError as error:
            yield RuleViolation(
                f".periodic.{'cron' if periodic.cron else 'crons'}", f'bad cron "{expression}": {error}'
            )


def _parameterized(job: Job, parameterized: Parameterized) -> Violations:
    if not job.is_batch:
        yield RuleViolation(".parameterized", "only a batch or sysbatch job can be parameterized", 'set type = "batch"')
    if parameterized.payload not in (choices := ("optional", "required", "forbidden")):
        yield one_of(".parameterized.payload", "payload", parameterized.payload, choices)
    for key in sorted(set(parameterized.meta_required) & set(parameterized.meta_optional)):
        yield RuleViolation(".parameterized.meta_optional", f'meta key "{key}" is both required and optional')
