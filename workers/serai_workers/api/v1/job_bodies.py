"""The bodies of requests about jobs."""

from typing import Any, Literal, Self

from pydantic import Base64Bytes, Field, model_validator

from serai import jobspec
from serai.client import Client
from serai.model.job import Job
from serai.model.job_history import MAX_MESSAGE_LENGTH, SubmittedSource
from serai_workers.api.http.bodies import RequestBody, check_same_id
from serai_workers.api.http.queries import Index, Query


class JobBody(RequestBody):
    job: dict[str, Any] = Field(description="As `/v1/jobs/parse` gives it.")

    def parse_job(self, query: Query, job_id: str | None = None) -> Job:
        """The job in the body. As in Nomad, the URL's namespace wins over the body's, and that over the job's own."""
        job = jobspec.parse_job(self.job, base_dir=None)
        check_same_id("job", job_id, job.id)
        if namespace := next((name for name in (query.namespace, self.namespace) if name not in ("", "*")), None):
            job.namespace = namespace
        return job


class SourceBody(RequestBody):
    source: str = ""
    format: Literal["hcl1", "hcl2", "json", ""] = ""
    variable_flags: dict[str, str] = Field(default_factory=dict)
    variables: str = Field("", description="The text of the variable files.")
    job_id: str = Field("", description="Ignored, as are the next two: a client may send back what it read.")
    version: int = 0
    job_modify_index: int = 0

    @model_validator(mode="after")
    def _check_unicode(self) -> Self:
        "".join((self.source, self.variables, *self.variable_flags, *self.variable_flags.values())).encode()
        return self

    def submitted(self) -> SubmittedSource | None:
        if not self.source:
            return None
        return SubmittedSource(
            text=self.source,
            format=self.format or "hcl2",
            variable_flags=self.variable_flags,
            variable_files=self.variables,
        )


class RegisterRequest(JobBody):
    enforce_index: bool = Field(False, description="Refuse unless the stored job has `JobModifyIndex`; 0 for none.")
    job_modify_index: Index = 0
    preserve_counts: bool = Field(False, description="Keep the stored job's group counts.")
    preserve_resources: bool = Field(False, description="Keep the stored job's task resources.")
    policy_override: bool = Field(False, description="There are no Sentinel policies to override.")
    submission: SourceBody | dict[str, Any] = Field(
        SourceBody(),
        union_mode="left_to_right",
        description="The job's file, to keep with this version. Any other object is left out, with a warning.",
    )


class PlanRequest(JobBody):
    diff: bool = False
    policy_override: bool = Field(False, description="There are no Sentinel policies to override.")


class ParseRequest(RequestBody):
    job_hcl: str = Field(alias="JobHCL")
    variables: str = Field("", description="The text of a variable file.")
    canonicalize: bool = Field(False, description="Fill in the defaults.")


class JobIdBody(RequestBody):
    job_id: str = ""

    def client_for(self, client: Client, query: Query, job_id: str) -> Client:
        """The client for the job's namespace, which the body may name if the URL does not."""
        check_same_id("job", job_id, self.job_id)
        return client.in_namespace(query.namespace or self.namespace or "default")


class ScaleTarget(RequestBody):
    group: str = ""
    job: str = ""


class ScaleRequest(JobIdBody):
    count: Index
    target: ScaleTarget = ScaleTarget()
    job_modify_index: Index = Field(0, description="Unless 0, refuse if the stored job has another.")
    message: str = Field("", description=f"Why. The scaling event keeps {MAX_MESSAGE_LENGTH:,} characters of it.")


class RevertRequest(JobIdBody):
    job_version: Index = 0
    enforce_prior_version: Index | None = Field(None, description="Refuse unless this is the current version.")


class EvalOptions(RequestBody):
    force_reschedule: bool = Field(False, description="Replace the failed allocations now, whatever their policy.")


class EvaluateRequest(JobIdBody):
    eval_options: EvalOptions = EvalOptions()


class DispatchRequest(JobIdBody):
    payload: Base64Bytes = b""
    meta: dict[str, str] = Field(default_factory=dict)
    id_prefix_template: str = Field("", description="Text for the dispatched job's ID.")
    priority: int = Field(0, ge=0, le=100, description="The dispatched job's; 0 for its parent's.")
