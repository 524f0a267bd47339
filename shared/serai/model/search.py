"""What a search finds, and where in a job a text occurs."""

from collections.abc import Iterator
from typing import Literal, get_args

from pydantic import Field

from serai.model.job import Job
from serai.model.record import Value

Context = Literal["jobs", "evals", "allocs", "deployment", "nodes", "node_pools", "namespaces", "vars", "host_volumes"]
"""Nomad's names for the kinds of record."""
CONTEXTS: tuple[Context, ...] = get_args(Context)

MAX_PREFIX_MATCHES = 20
MAX_FUZZY_MATCHES = 100
MIN_FUZZY_LENGTH = 2
MAX_TEXT_LENGTH = 1024


class Match(Value):
    kind: str
    """A context or, for a part of a job, groups, tasks, services, images, commands or classes."""
    name: str
    """What matched: an ID, a name or a path."""
    scope: tuple[str, ...] = ()
    """Where it is, such as a namespace, a job's ID and a group. For a name it ends with the record's ID."""


class SearchResult(Value):
    matches: tuple[Match, ...] = ()
    truncated: dict[str, bool] = Field(default_factory=dict)
    """For each context that was searched, whether it has more matches than these."""


def parts_of(job: Job) -> Iterator[Match]:
    """Whatever a fuzzy search can find of the job."""
    in_job = (job.namespace, job.id)
    yield Match(kind="jobs", name=job.name or job.id, scope=in_job)
    for group in job.groups:
        in_group = (*in_job, group.name)
        yield Match(kind="groups", name=group.name, scope=in_job)
        yield from (Match(kind="services", name=service.name, scope=in_group) for service in group.services)
        for task in group.tasks:
            in_task = (*in_group, task.name)
            yield Match(kind="tasks", name=task.name, scope=in_group)
            yield from (Match(kind="services", name=service.name, scope=in_task) for service in task.services)
            for kind, option in (("images", "image"), ("commands", "command"), ("classes", "class")):
                if isinstance(value := task.config.get(option), str):
                    yield Match(kind=kind, name=value, scope=in_task)
