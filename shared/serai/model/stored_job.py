"""A job as the cluster keeps it."""

from typing import Literal

from pydantic import Field

from serai.model.evaluation import Kept
from serai.model.job import Job
from serai.model.record import Record, Value, job_key

Outcome = Literal["", "complete", "failed", "stopped", "canceled"]


class Hold(Value):
    """Why a job gets no allocation, whatever room there is."""

    kind: Literal["dependencies", "turn", "canceled"]
    """`turn`: a run waits for its parent's `serai.max_running` or dependencies. `canceled`: a dependency failed."""
    reason: str

    def describe(self) -> str:
        return f"it was cancelled because {self.reason}" if self.kind == "canceled" else self.reason


class StoredJob(Record):
    """One version of an admitted job. Only the validator writes it."""

    job: Job
    version: int = 0
    stop: bool = False
    purge: bool = False
    """Forget the job once nothing of it runs."""
    parent_id: str = ""
    """The periodic or parameterized job that launched it."""
    submitted_at: float = 0
    submitted_by: str = ""
    """The name of the token that made this version, if one did."""
    bulk_id: str = ""
    """Shared by the jobs that one large call queued. They take turns with other work as one."""
    hold: Hold | None = None
    """It changes without a new version."""

    @property
    def key(self) -> str:
        return job_key(self.job.namespace, self.job.id)

    @property
    def parent_key(self) -> str:
        """Empty if no job launched it."""
        return self.parent_id and job_key(self.job.namespace, self.parent_id)


class GroupSummary(Value):
    queued: int = 0
    starting: int = 0
    running: int = 0
    failed: int = 0
    complete: int = 0
    lost: int = 0
    unknown: int = 0


class JobState(Record):
    """A job's status and counts, as of its last plan. Only placement writes it."""

    status: Literal["pending", "running", "dead"] = "pending"
    outcome: Outcome = ""
    """How a dead job ended. Empty for one that an earlier release saw end."""
    outcome_reason: str = ""
    summary: dict[str, GroupSummary] = Field(default_factory=dict)
    job_revision: int = 0
    """The revision of the stored job that this is about."""
    priority: int = 50
    blocked_eval: str = ""
    blocked_since: float = 0
    deployment_id: str = ""
    watches: tuple[str, ...] = ()
    """The keys of the node changes that can give it more allocations (see `serai.events.node_changes`)."""
    stable_versions: tuple[int, ...] = ()
    kept: Kept | None = None
    modified_at: float = 0
