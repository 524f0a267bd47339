"""Reading jobs."""

from collections import Counter

from pydantic import Field

from serai.cluster.paged import namespaced_key
from serai.cluster.results import JobStatus
from serai.model.problem import SeraiError
from serai.model.record import job_key
from serai.preview.diff import history_diffs
from serai.security.rules import LIST_JOBS, READ_JOBS, READ_SCALING
from serai.submissions.tags import chosen
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.filters import records
from serai_workers.api.http.paging import Page, page_in_order, span_of
from serai_workers.api.http.queries import FilterQuery, Index, ListQuery, ReadQuery
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import allocations, deployments, evaluations, jobs, services
from serai_workers.api.shapes.common import Json
from serai_workers.api.v1.job_id import WholeJobId

routes = Routes("Jobs")


class JobListQuery(ListQuery):
    meta: bool = Field(False, description="Include each job's meta.")


class VersionsQuery(ReadQuery):
    diffs: bool = Field(False, description="Include how each version differs from the one before.")
    diff_version: Index | None = Field(None, description="Compare each with this version instead.")
    diff_tag: str = Field("", description="Compare each with the version that has this tag instead.")


class JobRecordsQuery(FilterQuery):
    all: bool = Field(False, description="Include those of a purged job with this ID, as serai always does.")


def job_page(backend: Backend, namespace: str, query: JobListQuery, pool: str | None = None) -> Page:
    found = backend.cluster.jobs_in(namespace, span_of(query, query.prefix))
    return page_in_order(
        (each for each in found if pool in (None, each.stored.job.node_pool)),
        lambda each: namespaced_key(each.stored.job.namespace, each.stored.job.id),
        query,
        lambda each: jobs.stub(each, _launched(backend, each), meta=query.meta),
        lambda each, wanted: records.of(each, wanted) | {"JobSummary": jobs.summary(each, _launched(backend, each))},
    )


def _launched(backend: Backend, status: JobStatus) -> Counter[str]:
    return backend.cluster.child_counts(status.stored.key) if status.stored.job.is_parent else Counter()


@routes.read("/jobs", LIST_JOBS)
def list_jobs(client: ClientDep, backend: BackendDep, query: JobListQuery) -> Page:
    return job_page(backend, client.namespace, query)


@routes.read("/job/{job_id:path}/summary", READ_JOBS)
def read_job_summary(client: ClientDep, backend: BackendDep, job_id: str) -> Json:
    status = client.job(job_id)
    return jobs.summary(status, _launched(backend, status))


@routes.read("/job/{job_id:path}/versions", READ_JOBS)
def list_job_versions(client: ClientDep, job_id: str, query: VersionsQuery) -> Json:
    """The job's stored versions, newest first."""
    state, versions = client.job(job_id).state, client.versions(job_id)[::-1]
    if query.diff_tag and query.diff_version is not None:
        raise SeraiError("Give diff_tag or diff_version, and not both.")
    tags, wanted = client.tags(job_id), query.diff_tag or query.diff_version
    reference = None if wanted is None else chosen(versions, tags, wanted)
    diffs = history_diffs(versions, reference) if query.diffs or reference else None
    return {"Versions": [jobs.job(version, state, tags) for version in versions], "Diffs": diffs or None}


@routes.read("/job/{job_id:path}/allocations", READ_JOBS)
def list_job_allocations(client: ClientDep, job_id: str, query: JobRecordsQuery) -> list[Json]:
    return [allocations.stub(each) for each in client.allocations(job_id)]


@routes.read("/job/{job_id:path}/evaluations", READ_JOBS)
def list_job_evaluations(client: ClientDep, job_id: str) -> list[Json]:
    return [evaluations.evaluation(each) for each in client.evaluations(job_id)]


@routes.read("/job/{job_id:path}/deployments", READ_JOBS)
def list_job_deployments(client: ClientDep, job_id: str, query: JobRecordsQuery) -> list[Json]:
    return [deployments.deployment(each) for each in client.deployments(job_id)]


@routes.read("/job/{job_id:path}/deployment", READ_JOBS)
def read_latest_deployment(client: ClientDep, job_id: str) -> Json | None:
    found = client.deployments(job_id)
    return deployments.deployment(found[-1]) if found else None


@routes.read("/job/{job_id:path}/scale", READ_SCALING)
def read_scale_status(client: ClientDep, backend: BackendDep, job_id: str) -> Json:
    job = job_key(client.namespace, job_id)
    return jobs.scale_status(*backend.cluster.scaling(job), backend.cluster.scaling_events(job))


@routes.read("/job/{job_id:path}/services", READ_JOBS)
def list_job_services(client: ClientDep, job_id: str) -> list[Json]:
    client.job(job_id)
    return [services.registration(each) for each in client.services() if each.job_id == job_id]


@routes.read("/job/{job_id:path}", READ_JOBS)
def read_job(client: ClientDep, job_id: WholeJobId) -> Json:
    status = client.job(job_id)
    return jobs.job(status.stored, status.state, client.tags(job_id))
