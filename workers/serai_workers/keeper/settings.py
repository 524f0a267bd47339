"""The keeper's settings."""

from pydantic import Field

from serai.model.task_output import DEFAULT_BUDGET_MB
from serai.settings import Settings


class KeeperSettings(Settings):
    keep_finished_s: float = Field(
        3600, gt=0, description="Seconds to keep finished evaluations, allocations, deployments and idempotency keys."
    )
    keep_dead_jobs_s: float = Field(4 * 3600, gt=0, description="Seconds to keep stopped and finished jobs.")
    keep_results_s: float = Field(
        7 * 24 * 3600, gt=0, description="Seconds to keep the result of a batch job once the job is collected."
    )
    result_budget_mb: int = Field(
        DEFAULT_BUDGET_MB, ge=0, le=2**20, description="MiB of Redis for batch tasks' output. The oldest goes first."
    )
    keep_down_nodes_s: float = Field(24 * 3600, gt=0, description="Seconds to keep a node that is down.")
    runner_lost_after_s: float = Field(
        300, ge=0, le=10**9, description="Seconds for which a runner may be silent before its allocations are replaced."
    )
    audit_every_s: float = Field(60, gt=0, description="Seconds between audits of the blocked jobs.")
