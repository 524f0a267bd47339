"""A request to change a job, on its way through the validator."""

import uuid
from typing import Literal, NamedTuple

from pydantic import Field

from serai.model.problem import Problem
from serai.model.record import Record, Value, job_key, split_job_key


class Submission(Value):
    run_id: str = ""
    """dispatch: the child's ID, if `dispatch_many` chose it. It comes first, so that the stored text begins with it."""
    id: str
    """A submission with this ID counts once. It is also the ID of the evaluation that follows."""
    action: Literal["register", "stop", "start", "evaluate", "scale", "revert", "dispatch", "launch", "retry"]
    """`launch` starts one run of a periodic job. `retry` runs again what failed of a job, or was cancelled."""
    namespace: str = "default"
    job_id: str
    job: str = ""
    """register: the job and its source, from `jobspec.to_wire`."""
    check_index: int | None = None
    """Refuse unless the stored job has this revision; 0 means that there is none."""
    purge: bool = False
    group: str = ""
    count: int = 0
    message: str = ""
    """scale: why, for the scaling event."""
    force_reschedule: bool = False
    """evaluate: replace the failed allocations now, whatever their `reschedule` blocks say."""
    version: int = 0
    """revert: the version to go back to."""
    meta: dict[str, str] = Field(default_factory=dict)
    payload_base64: str = ""
    idempotency_token: str = ""
    """dispatch: while a child with this token exists, it is the answer."""
    id_prefix: str = ""
    priority: int = 0
    """dispatch: the child's; 0 means the parent's."""
    bulk_id: str = ""
    """Shared by the submissions of one large call. Only the store sets this."""
    launch_at: float = 0
    """launch: the time that the run was due, which names it."""
    actor: str = ""
    """The name of the token that sent it. The store sets this, whatever the sender wrote."""

    @property
    def job_key(self) -> str:
        return job_key(self.namespace, self.job_id)

    @property
    def subject_key(self) -> str:
        """The key of the job that it makes or changes. Empty for a child whose ID the validator is to choose."""
        if self.action in ("dispatch", "launch"):
            return self.run_id and job_key(self.namespace, self.run_id)
        return self.job_key


class RunRequest(Value):
    """One item of `dispatch_many`. Its fields are those of a dispatch."""

    meta: dict[str, str] = Field(default_factory=dict)
    payload_base64: str = ""
    idempotency_token: str = ""


class QueuedRun(NamedTuple):
    job_id: str
    """The child job's."""
    key: str
    """That of the submission, which is its parent's."""


def submission_id(job: str, key: str) -> str:
    """The ID of the job's submission with this key: the `repr` of an idempotency key, or else a random one.

    Every release must agree on it, so that a retry across an upgrade counts once.
    """
    namespace, job_id = split_job_key(job)
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"({namespace!r}, {job_id!r}, {key})"))


class Verdict(Record):
    """The validator's answer."""

    accepted: bool
    problems: tuple[Problem, ...] = ()
    """The errors of a refusal, or the warnings of an accepted job."""
    missing: bool = False
    """It was refused because there is no such job."""
