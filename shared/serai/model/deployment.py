"""The rollout of one version of a job."""

from typing import Literal

from pydantic import Field

from serai.model.record import Record, Value, job_key


class DeployedGroup(Value):
    desired: int = 0
    desired_canaries: int = 0
    placed: int = 0
    healthy: int = 0
    unhealthy: int = 0
    healthy_canaries: int = 0
    promoted: bool = False
    auto_promote: bool = False
    auto_revert: bool = False
    progress_deadline_at: float | None = None


class Deployment(Record):
    id: str
    namespace: str = "default"
    job_id: str
    job_version: int
    status: Literal["running", "paused", "successful", "failed", "cancelled"] = "running"
    description: str = "Deployment is running"
    groups: dict[str, DeployedGroup] = Field(default_factory=dict)
    fail_requested: bool = False
    """An operator asked for it to fail. The next evaluation carries that out, with any revert."""
    created_at: float = 0
    modified_at: float = 0

    @property
    def job_key(self) -> str:
        return job_key(self.namespace, self.job_id)

    @property
    def active(self) -> bool:
        return self.status in ("running", "paused")
