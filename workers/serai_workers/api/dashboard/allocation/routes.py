"""One allocation: what the store has of it and, each in a route of its own, what only its runner has."""

import base64
from functools import partial
from typing import Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Query, Response

from serai.cluster.task_files import READ_FILES
from serai.model.runner_request import LogPosition
from serai.security.rules import READ_JOBS, in_namespace, in_some_namespace
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.dashboard.actions.offers import for_allocation
from serai_workers.api.dashboard.allocation import contents, details
from serai_workers.api.dashboard.allocation.plots import plots_of
from serai_workers.api.dashboard.replies import Json, reply
from serai_workers.api.http.rules import needs

FIRST_LINES = 500
TAIL_BYTES = 64 << 10

Position = Annotated[int | None, Query(ge=0, lt=2**63)]

router = APIRouter(prefix="/allocation")


@router.get("", dependencies=needs(READ_JOBS))
def one_allocation(backend: BackendDep, allocation: str) -> Response:
    cluster, rights = backend.cluster, backend.caller.rights
    found = cluster.allocation(allocation)
    stored = cluster.job_version(found.job_key, found.job_version)
    group = stored.job.group(found.group) if stored else None
    rules = {
        "logs": in_namespace(found.namespace, "read-logs", "read-fs"),
        "files": in_namespace(found.namespace, "read-fs"),
    }
    return reply(
        allocation=details.summary(found),
        tasks=details.tasks(found, group, cluster.allocation_usage(found.id)),
        checks=details.checks(found, group, cluster.allocation_services(found.id)),
        ports=details.ports(found),
        actions=for_allocation(rights, found),
        lacks={part: rule.needs for part, rule in rules.items() if not rule.allows(rights)},
    )


@router.get("/usage", dependencies=needs(READ_JOBS))
async def usage(backend: BackendDep, allocation: str, task: str) -> Response:
    return reply(**await to_thread.run_sync(_plots, backend, allocation, task, limiter=backend.runner_threads))


def _plots(backend: Backend, allocation: str, task: str) -> Json:
    asked = next((each for each in backend.cluster.allocation_usage(allocation) if each.task == task), None)
    return plots_of(backend.cluster.usage_history(allocation).get(task, []), asked)


@router.get("/log", dependencies=needs(in_some_namespace("read-logs", "read-fs")))
async def log(
    backend: BackendDep,
    allocation: str,
    task: str,
    stream: Literal["stdout", "stderr"] = "stdout",
    file: Position = None,
    offset: Position = None,
) -> Response:
    """The last lines or, given the position of the last answer, what has been written since, once there is any."""
    position = None if file is None or offset is None else LogPosition(file=file, offset=offset)
    read = partial(backend.cluster.read_log, allocation, task, stream)
    onward = partial(read, position=position, wait=True) if position else partial(read, last_lines=FIRST_LINES)
    found = (await to_thread.run_sync(onward, limiter=backend.follower_threads)).reply
    # A page cannot keep up with a task that writes so much, and would show ever older lines.
    if skipped := found.more:
        found = (await to_thread.run_sync(partial(read, offset=-TAIL_BYTES), limiter=backend.follower_threads)).reply
    cut = skipped or (position is None and base64.b64decode(found.data_base64).count(b"\n") >= FIRST_LINES - 1)
    return reply(data=found.data_base64, position=found.position, ended=found.ended, skipped=skipped, cut=cut)


@router.get("/files", dependencies=needs(READ_FILES))
async def files(backend: BackendDep, allocation: str, path: str = "", page: int = 1) -> Response:
    at_path = partial(contents.at_path, backend.cluster, allocation, path, page)
    return reply(**await to_thread.run_sync(at_path, limiter=backend.runner_threads))
