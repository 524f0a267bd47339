"""Turns a job as it was written into the job that is stored and placed."""

from itertools import chain

from serai.model.job import Job, TaskGroup
from serai.model.job.build import build_job
from serai.model.job.written import written
from serai.model.problem import JobError
from serai.validation.defaults import apply_defaults
from serai.validation.finding import to_problems
from serai.validation.implicit import imply_constraints
from serai.validation.limits import size_limits
from serai.validation.rules.job import check_job
from serai.validation.sidecars import inject_connect


def admit(job: Job) -> Job:
    """A copy of the job with its defaults, injected tasks and implicit constraints. Raises JobError.

    Admitting an admitted job changes nothing.
    """
    # Building the copy also checks the type of every value that was assigned since the job was read.
    job = build_job(written(job))
    problems = to_problems(job, size_limits(job), "error")
    if not problems:
        apply_defaults(job)
        meshed = [group for group in job.groups if any(service.connect for service in group.services)]
        for group in meshed:
            inject_connect(job, group)
        # What was injected counts towards the limits, or admitting the job again could fail.
        problems = to_problems(job, chain(size_limits(job) if meshed else (), check_job(job)), "error")
    if problems:
        raise JobError(problems)
    for group in job.groups:
        imply_constraints(group)
        _order_as_in_api(group)
    job.admitted = True
    return job


def _order_as_in_api(group: TaskGroup) -> None:
    """API JSON splits these lists in two, and a job that is read back from it must equal the one that is stored."""
    for network in (*group.networks, *(network for task in group.tasks for network in task.resources.networks)):
        network.ports.sort(key=lambda port: port.static <= 0)
    for task in group.tasks:
        task.identities.sort(key=lambda identity: identity.name not in ("", "default"))
