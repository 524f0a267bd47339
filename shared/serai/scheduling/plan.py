"""What an evaluation reads, and what it decides."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Literal, NamedTuple, Self

from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.evaluation import Failure, GroupChanges, Kept
from serai.model.job import Job, TaskGroup
from serai.model.scheduler_config import SchedulerConfig
from serai.model.stored_job import StoredJob
from serai.model.volume import VolumeClaim, claims_made_by
from serai.scheduling.reconcile.reasons import may_be_replaced
from serai.scheduling.settled import Settled


@dataclass(frozen=True)
class JobView:
    """One job, as the store has it."""

    stored: StoredJob
    allocations: Sequence[Allocation] = ()
    """All that have not been collected, finished and stopped ones included, but for those in `settled`."""
    versions: Mapping[int, StoredJob] = field(default_factory=dict)
    """Those that `versions_in_use` names, and the latest stable ones."""
    deployment: Deployment | None = None
    """The latest one."""
    stable_versions: Sequence[int] = ()
    finished: bool = False
    """It is batch work that has run to its end, and nobody has asked for it again. Nothing more is placed."""
    volume_claims: Sequence[VolumeClaim] = ()
    """Oldest first: of two with one ID, the later holds."""
    settled: Settled | None = None
    """Set by placement for a large batch job that this plan cannot end, and by a rehearsal for a job at rest."""

    def job_at(self, version: int) -> Job | None:
        stored = self.stored if version == self.stored.version else self.versions.get(version)
        return stored.job if stored else None

    def group_at(self, version: int, name: str) -> TaskGroup | None:
        job = self.job_at(version)
        return job.group(name) if job else None

    def with_version(self, stored: StoredJob) -> Self:
        """The view with `stored` as the version to carry out. The one that it displaces joins `versions`."""
        return replace(self, stored=stored, versions={**self.versions, self.stored.version: self.stored})

    def with_allocations(self, allocations: Iterable[Allocation]) -> Self:
        """The view with these allocations, each added or replacing the one with its ID."""
        return replace(self, allocations=list({each.id: each for each in (*self.allocations, *allocations)}.values()))

    def after(self, plan: "Plan") -> Self:
        """The view once the plan is committed."""
        deployment = plan.deployments[-1] if plan.deployments else self.deployment
        made = (claim for each in plan.placements if each.claim.volumes for claim in claims_made_by(each))
        after = self.with_allocations((*plan.updates, *plan.placements))
        return replace(after, deployment=deployment, volume_claims=(*self.volume_claims, *made))


def versions_in_use(allocations: Iterable[Allocation]) -> set[int]:
    """Those of the allocations that are meant to run, and of those whose replacement may come back as the same."""
    return {each.job_version for each in allocations if each.desired_status == "run" or may_be_replaced(each)}


def _no_allocations(node_ids: Sequence[str]) -> list[Allocation]:
    return []


@dataclass(frozen=True)
class EvaluationContext:
    eval_id: str
    now: float
    config: SchedulerConfig = field(default_factory=SchedulerConfig)
    random: Random = field(default_factory=Random)
    occupants: Callable[[Sequence[str]], list[Allocation]] = _no_allocations
    """The live allocations of any job on these nodes. It costs a trip to the store."""
    on_node: Callable[[str], list[Allocation]] | None = None
    """A node's allocations, stopped ones included. Without it, what is told to stop counts as gone."""
    slice_size: int = sys.maxsize
    """A plan that has created or changed about this many allocations is handed over as a partial one."""
    commit_slice: Callable[["Plan"], bool] = lambda plan: False
    """Commits a partial plan, so that planning goes on. If it declines, `evaluate` returns that plan."""


PlacementKind = Literal["place", "migrate", "destructive", "canary"]
"""Why an allocation is created. These are fields of `GroupChanges`."""


class PendingPlacement(NamedTuple):
    """An allocation to create. While a deployment is held, it may be of an older version."""

    version: int
    kind: PlacementKind


@dataclass
class Plan:
    placements: list[Allocation] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    unplaced: dict[str, Counter[PendingPlacement]] = field(default_factory=dict)
    """What each group's failure stands for. Its reasons are those of an update, or else of the first."""
    updates: list[Allocation] = field(default_factory=list)
    """New contents, at most once each, for allocations of this job. One that no longer is to run frees its claim."""
    evictions: list[Allocation] = field(default_factory=list)
    """New contents for the allocations of other jobs that it preempts."""
    changes: dict[str, GroupChanges] = field(default_factory=dict)
    kept: Kept | None = None
    """Set if the plan carries out an older version in place of the current one."""
    deployments: list[Deployment] = field(default_factory=list)
    """Those that are new or changed, the latest last."""
    watches: frozenset[str] = frozenset()
    """The keys of the node changes that can give the job more allocations: for a blocked job, or a system job."""
    check_at: float | None = None
    """When a delay or deadline next needs another look."""
    partial: bool = False
    """It is one slice of the work, and sound by itself. The last slice has the failures and the watches."""
    over_limit: int = 0
    """How many copies of a system job are among the failures because it has as many allocations as a job may."""
    stable: bool = False
    """The job's current version has just proved itself."""
    revert_to: int | None = None
    trigger: str = "deployment-watcher"
    """What to give as the cause when no evaluation was queued, such as alloc-failure or node-drain."""
