"""The source, the tag and the stability of a job's version."""

from pydantic import Field

from serai.cluster.versions import SET_STABILITY, TAG_VERSIONS
from serai.model.record import job_key
from serai.security.rules import READ_JOBS
from serai_workers.api.backend import BackendDep
from serai_workers.api.http.queries import Index, Query, ReadQuery
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import jobs
from serai_workers.api.shapes.common import Json
from serai_workers.api.v1.job_bodies import JobIdBody

routes = Routes("Jobs")


class SubmissionQuery(ReadQuery):
    version: Index | None = Field(None, description="Left out, the current one.")


class TagRequest(JobIdBody):
    version: Index | None = Field(None, description="Left out, the current one.")
    description: str = ""


class StabilityRequest(JobIdBody):
    job_version: Index = 0
    stable: bool = False


@routes.read("/job/{job_id:path}/submission", READ_JOBS)
def read_job_submission(client: ClientDep, job_id: str, query: SubmissionQuery) -> Json:
    """The file and the variables that a version was submitted as."""
    version = client.job(job_id).stored.version if query.version is None else query.version
    source = jobs.submission(client.source(job_id, version))
    return source | {"JobID": job_id, "Namespace": client.namespace, "Version": version}


@routes.write("/job/{job_id:path}/versions/{name}/tag", TAG_VERSIONS)
def tag_job_version(
    backend: BackendDep, client: ClientDep, job_id: str, name: str, query: Query, body: TagRequest | None = None
) -> Json:
    body = body or TagRequest()
    tag = body.client_for(client, query, job_id).tag(job_id, name, version=body.version, description=body.description)
    return jobs.version_tag(tag) | {"Index": backend.cluster.index()}


@routes.delete("/job/{job_id:path}/versions/{name}/tag", TAG_VERSIONS)
def untag_job_version(backend: BackendDep, client: ClientDep, job_id: str, name: str) -> Json:
    client.untag(job_id, name)
    return {"Index": backend.cluster.index()}


@routes.write("/job/{job_id:path}/stable", SET_STABILITY)
def set_job_stability(
    backend: BackendDep, client: ClientDep, job_id: str, query: Query, body: StabilityRequest
) -> Json:
    """Says whether a failed deployment may revert to a version."""
    namespace = body.client_for(client, query, job_id).namespace
    backend.cluster.set_stability(job_key(namespace, job_id), body.job_version, body.stable)
    return {"Index": backend.cluster.index()}
