"""Cluster-wide choices about placement."""

from typing import Literal

from pydantic import Field

from serai.model.record import Record

Algorithm = Literal["binpack", "spread"]

RESUME_COMMAND = "`serai operator scheduler set-config -pause-eval-broker=false`"


class SchedulerConfig(Record):
    algorithm: Algorithm = "binpack"
    pool_algorithms: dict[str, Algorithm] = Field(default_factory=dict)
    """The algorithm of each node pool that chooses its own."""
    preempting: tuple[str, ...] = ("system",)
    """The job types that may evict others."""
    paused: bool = False
    """Placement takes no work. `lua/claim.lua` looks for this field in the stored text."""

    def algorithm_for(self, pool: str) -> Algorithm:
        return self.pool_algorithms.get(pool, self.algorithm)
