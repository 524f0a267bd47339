"""Changing jobs, which goes through the validator's queue, and parsing, validating and planning them."""

import threading
from contextlib import suppress

from pydantic import Field

from serai import jobspec, validation
from serai.client import Client
from serai.client.handle import Handle
from serai.client.submitting import registration, send
from serai.jobspec import hcl
from serai.jobspec.preserving import preserve
from serai.jobspec.wire import source_not_kept
from serai.model.job_history import MAX_MESSAGE_LENGTH
from serai.model.problem import JobError, NotFoundError, Problem, SeraiError
from serai.model.record import job_key, new_id
from serai.model.stored_job import StoredJob
from serai.model.submission import Submission
from serai.security.rules import READ_JOBS, in_some_namespace
from serai.validation.defaults import apply_defaults
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.queries import Query, Unset
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import jobs
from serai_workers.api.shapes.common import Json, bulleted
from serai_workers.api.v1.job_bodies import (
    DispatchRequest,
    EvaluateRequest,
    JobBody,
    ParseRequest,
    PlanRequest,
    RegisterRequest,
    RevertRequest,
    ScaleRequest,
    SourceBody,
)
from serai_workers.api.v1.job_id import WholeJobId

VERDICT_TIMEOUT_S = 10

routes = Routes("Jobs")
# Parsing a job is CPU-bound, so more threads would finish no sooner, and would starve the event loop.
_parse_slots = threading.Semaphore(2)


class IdempotentQuery(Query):
    idempotency_token: str | None = Field(None, description="Requests for one job with one token count once.")


class JobStopQuery(Query):
    purge: bool = Field(False, description="Also forget the job.")
    everywhere: bool = Field(False, alias="global", description="In every region, of which there is one.")
    eval_priority: Unset = ""
    no_shutdown_delay: Unset = ""


def _stored(backend: Backend, client: Client, job_id: str) -> StoredJob:
    return backend.cluster.job_being_changed(job_key(client.namespace, job_id))


def _write_reply(backend: Backend, client: Client, handle: Handle, *own_warnings: Problem) -> Json:
    warnings = [*handle.accepted(VERDICT_TIMEOUT_S), *own_warnings]
    try:
        index = _stored(backend, client, handle.job_id).revision
    except NotFoundError:  # It was purged.
        index = backend.cluster.index()
    return {
        "EvalID": handle.eval_id,
        "EvalCreateIndex": index,
        "JobModifyIndex": index,
        "Index": index,
        "Warnings": bulleted(warnings, "warning"),
    }


def _register(backend: Backend, query: IdempotentQuery, body: RegisterRequest, job_id: str | None = None) -> Json:
    with _parse_slots:
        job = body.parse_job(query, job_id)
    client = backend.client.in_namespace(job.namespace or "default")
    check_index = body.job_modify_index if body.enforce_index else None
    if body.preserve_counts or body.preserve_resources:
        with suppress(NotFoundError):
            stored = _stored(backend, client, job.id)
            check_index = stored.revision if check_index is None else check_index
            preserve(job, stored.job, counts=body.preserve_counts, resources=body.preserve_resources)
    if isinstance(body.submission, SourceBody):
        source, warnings = body.submission.submitted(), []
    else:
        source, warnings = None, [source_not_kept('"Submission" is not in the form that Nomad documents')]
    submission = registration(job, client.namespace, check_index, query.idempotency_token, source)
    reply = _write_reply(backend, client, send(backend.cluster, [submission])[0], *warnings)
    # Nomad's clients take an evaluation to mean that there are allocations to wait for.
    return reply | {"EvalID": ""} if job.is_parent else reply


@routes.write_job("/jobs", in_some_namespace("register-job"))
def register_job(backend: BackendDep, query: IdempotentQuery, body: RegisterRequest) -> Json:
    """Submits the job, and answers once the validator has stored it."""
    return _register(backend, query, body)


@routes.write_job("/jobs/parse", in_some_namespace("parse-job", "submit-job"))
def parse_job(body: ParseRequest) -> Json:
    """HCL to JSON. The job can read neither the server's files nor its environment."""
    with _parse_slots:
        return _parse_hcl(body)


def _parse_hcl(body: ParseRequest) -> Json:
    given, problems = hcl.load_values(body.variables, filename="Variables")
    problems += [Problem("a block sets no variable", "Variables", block.line, block.column) for block in given.blocks]
    if problems:
        raise JobError(problems)
    variables = {name: attribute.value for name, attribute in given.attributes.items()}
    job = jobspec.parse_job(body.job_hcl, variables=variables, base_dir=None, filename="JobHCL")
    if body.canonicalize:
        apply_defaults(job)
        job.admitted = True  # For `to_api` to give every value.
    return job.to_api()


@routes.write_job("/validate/job", READ_JOBS)
def validate_job(query: Query, body: JobBody) -> Json:
    """Checks the job. An invalid one gets a 200 too, with its `ValidationErrors`."""
    errors: list[Problem] = []
    warnings: list[Problem] = []
    try:
        with _parse_slots:
            warnings = validation.warnings(validation.admit(body.parse_job(query)))
    except JobError as error:
        errors = error.problems
    return {
        "DriverConfigValidated": True,
        "ValidationErrors": [str(problem) for problem in errors] or None,
        "Error": bulleted(errors, "error"),
        "Warnings": bulleted(warnings, "warning"),
    }


@routes.write_job("/job/{job_id:path}/plan", in_some_namespace("plan-job"))
def plan_job(client: ClientDep, job_id: str, query: Query, body: PlanRequest) -> Json:
    with _parse_slots:
        job = body.parse_job(query, job_id)
        return jobs.plan(client.in_namespace(job.namespace or "default").plan(job), diff=body.diff)


@routes.write("/job/{job_id:path}/scale", in_some_namespace("scale-job", "submit-job"))
def scale_job(backend: BackendDep, client: ClientDep, job_id: str, query: Query, body: ScaleRequest) -> Json:
    client = body.client_for(client, query, job_id)
    submission = Submission(
        id=new_id(),
        action="scale",
        namespace=client.namespace,
        job_id=job_id,
        group=body.target.group,
        count=body.count,
        message=body.message[:MAX_MESSAGE_LENGTH].encode(errors="replace").decode(),
        check_index=body.job_modify_index or None,
    )
    return _write_reply(backend, client, send(backend.cluster, [submission])[0])


@routes.write("/job/{job_id:path}/evaluate", in_some_namespace("evaluate-job"))
def evaluate_job(
    backend: BackendDep, client: ClientDep, job_id: str, query: Query, body: EvaluateRequest | None = None
) -> Json:
    body = body or EvaluateRequest()
    client = body.client_for(client, query, job_id)
    return _write_reply(backend, client, client.evaluate(job_id, force_reschedule=body.eval_options.force_reschedule))


@routes.write("/job/{job_id:path}/revert", in_some_namespace("revert-job"))
def revert_job(backend: BackendDep, client: ClientDep, job_id: str, query: Query, body: RevertRequest) -> Json:
    client = body.client_for(client, query, job_id)
    check_index = None
    if body.enforce_prior_version is not None:
        stored = _stored(backend, client, job_id)
        if stored.version != body.enforce_prior_version:
            raise SeraiError(f"The job is at version {stored.version}, not {body.enforce_prior_version}.")
        check_index = stored.revision
    return _write_reply(backend, client, client.revert(job_id, body.job_version, check_index=check_index))


@routes.write("/job/{job_id:path}/dispatch", in_some_namespace("dispatch-job"))
def dispatch_job(
    backend: BackendDep, client: ClientDep, job_id: str, query: IdempotentQuery, body: DispatchRequest
) -> Json:
    client = body.client_for(client, query, job_id)
    handle = client.dispatch(
        job_id,
        meta=body.meta,
        payload=body.payload,
        idempotency_key=query.idempotency_token,
        id_prefix=body.id_prefix_template,
        priority=body.priority,
    )
    reply = _write_reply(backend, client, handle)
    with suppress(NotFoundError):
        if _stored(backend, client, handle.job_id).job.is_parent:
            reply["EvalID"] = ""
    return reply | {"DispatchedJobID": handle.job_id, "JobCreateIndex": reply["Index"]}


@routes.write("/job/{job_id:path}/periodic/force", in_some_namespace("force-periodic-job", "dispatch-job"))
def launch_periodic_job(backend: BackendDep, client: ClientDep, job_id: str) -> Json:
    return _write_reply(backend, client, client.launch(job_id))


@routes.write_job("/job/{job_id:path}", in_some_namespace("register-job"))
def update_job(backend: BackendDep, job_id: WholeJobId, query: IdempotentQuery, body: RegisterRequest) -> Json:
    return _register(backend, query, body, job_id)


@routes.delete("/job/{job_id:path}", in_some_namespace("deregister-job", "purge-job"))
def stop_job(backend: BackendDep, client: ClientDep, job_id: WholeJobId, query: JobStopQuery) -> Json:
    """Stops the job. As in Nomad, stopping one that does not exist succeeds, with no evaluation."""
    try:
        return _write_reply(backend, client, client.stop(job_id, purge=query.purge))
    except NotFoundError:
        return {"EvalID": "", "EvalCreateIndex": 0, "JobModifyIndex": 0, "Index": 0}
