"""Allocations."""

import asyncio
from contextlib import suppress
from functools import cache, partial
from typing import Annotated

import fastapi
from anyio import to_thread
from pydantic import Field

from serai.client.job_restart import POLL_S, still_restarting
from serai.model.allocation import Allocation
from serai.model.job import Job
from serai.model.problem import PermissionDeniedError, SeraiError
from serai.security.rules import READ_JOBS, in_some_namespace
from serai_workers.api.backend import BackendDep
from serai_workers.api.filters import records
from serai_workers.api.filters.matching import Filter
from serai_workers.api.http.bodies import RequestBody
from serai_workers.api.http.paging import Page, age_or_id, page_in_order, span_of
from serai_workers.api.http.queries import ListQuery, Query, Unset
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.http.rules import needs
from serai_workers.api.shapes import allocations, resources, services
from serai_workers.api.shapes.common import Json
from serai_workers.api.v1.job_versions import JobVersions

RESTART_WAIT_S = 120
_GO_CLIENT = "Go-http-client/"
"""The user agent of the nomad CLI, which sets no timeout. Other clients do: python-nomad's is 5 s."""
_RESTART_PATH = "/client/allocation/{alloc_id}/restart"

routes = Routes("Allocations")


class AllocationListQuery(ListQuery):
    resources: bool = Field(False, description="Include `AllocatedResources`.")
    task_states: bool = Field(True, description="Include `TaskStates`.")


class AllocationStopQuery(Query):
    no_shutdown_delay: Unset = ""


class RestartRequest(RequestBody):
    task_name: str = Field("", description="Left out, every task that is running.")
    all_tasks: bool = Field(False, description="Also run again the tasks that have ended, such as prestart tasks.")


class SignalRequest(RequestBody):
    signal: str = Field("", description="Left out, SIGKILL.")
    task: str = Field("", description="Left out, every task that is running.")


@routes.read("/allocations", READ_JOBS)
def list_allocations(client: ClientDep, backend: BackendDep, query: AllocationListQuery) -> Page:
    versions = JobVersions(backend.cluster)

    def stub(found: Allocation) -> Json:
        shape = allocations.stub(found)
        if query.resources:
            shape["AllocatedResources"] = resources.allocated(found.claim, versions.group(found))
        return shape if query.task_states else shape | {"TaskStates": None}

    @cache
    def job(key: str, version: int) -> Json | None:
        found = versions.job(key, version)
        return found and records.with_unset(found, Job)

    def record(found: Allocation, wanted: Filter) -> Json:
        of_job = job(found.job_key, found.job_version) if wanted.reads("Job") else None
        return allocations.allocation(found, versions.group(found)) | {"Job": of_job}

    found = backend.cluster.allocations_in(client.namespace, span_of(query, query.prefix))
    return page_in_order(found, age_or_id(query), query, stub, record)


@routes.read("/allocation/{alloc_id}", READ_JOBS)
def read_allocation(backend: BackendDep, alloc_id: str) -> Json:
    return JobVersions(backend.cluster).allocation(backend.client.allocation(alloc_id))


@routes.read("/allocation/{alloc_id}/services", READ_JOBS)
def list_allocation_services(client: ClientDep, alloc_id: str) -> list[Json]:
    return [services.registration(each) for each in client.allocation_services(alloc_id)]


@routes.read("/client/allocation/{alloc_id}/checks", READ_JOBS)
def read_allocation_checks(client: ClientDep, alloc_id: str) -> Json:
    return services.checks(client.allocation(alloc_id), client.allocation_services(alloc_id))


@routes.write("/allocation/{alloc_id}/stop", in_some_namespace("alloc-lifecycle"))
def stop_allocation(backend: BackendDep, alloc_id: str, query: AllocationStopQuery) -> Json:
    """Stops the allocation, and has a replacement placed."""
    return {"EvalID": backend.client.stop_allocation(alloc_id), "Index": backend.cluster.index()}


@routes.router.post(_RESTART_PATH, dependencies=needs(in_some_namespace("alloc-lifecycle")))
@routes.router.put(_RESTART_PATH, dependencies=needs(in_some_namespace("alloc-lifecycle")), include_in_schema=False)
async def restart_allocation(
    backend: BackendDep,
    request: fastapi.Request,
    alloc_id: str,
    query: Annotated[Query, fastapi.Query()],
    body: RestartRequest | None = None,
) -> Json:
    """Answers once the runner has the request.

    Nomad's Go client is answered once the tasks have started again, or after two minutes, since nothing else paces
    `nomad job restart`.
    """
    body, client, before = body or RestartRequest(), backend.client, None
    if request.headers.get("user-agent", "").startswith(_GO_CLIENT):
        with suppress(PermissionDeniedError):  # Without read-job, there is no waiting.
            before = await to_thread.run_sync(client.allocation, alloc_id)
    restart = partial(client.restart_allocation, alloc_id, body.task_name, all_tasks=body.all_tasks)
    await to_thread.run_sync(restart, limiter=backend.runner_threads)
    with suppress(SeraiError, TimeoutError):
        async with asyncio.timeout(RESTART_WAIT_S):
            while before and not backend.cluster.watch.closed:
                if not still_restarting(before, await to_thread.run_sync(client.allocation, before.id), body.task_name):
                    break
                await asyncio.sleep(POLL_S)
    return {}


@routes.write("/client/allocation/{alloc_id}/signal", in_some_namespace("alloc-lifecycle"))
def signal_allocation(client: ClientDep, alloc_id: str, body: SignalRequest | None = None) -> Json:
    body = body or SignalRequest()
    client.signal_allocation(alloc_id, body.signal or "SIGKILL", body.task)
    return {}
