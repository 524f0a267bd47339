"""A plan in the making: the job's allocations as they will be once it is committed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

from serai.model.allocation import UNREPORTED, Allocation, awaits_restart, is_unreachable
from serai.model.evaluation import Failure, GroupChanges
from serai.model.job import Job, TaskGroup
from serai.model.record import new_ids
from serai.model.volume import VolumeClaim, claims_made_by
from serai.scheduling.feasibility.checks import NodeCheck, has_claimed_volume
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import EvaluationContext, JobView, PendingPlacement, PlacementKind, Plan
from serai.scheduling.ranking.placer import NodeChoice, Placer
from serai.scheduling.reconcile import reasons
from serai.scheduling.reconcile.suitability import Suitability
from serai.scheduling.settled import Placed, Settled


class PlanBuilder:
    """Collects a plan's changes, and keeps the node table and the placer in step with them."""

    def __init__(self, view: JobView, table: NodeTable, context: EvaluationContext) -> None:
        self.view = view
        self.table = table
        self.context = context
        self.job = view.stored.job
        self.version = view.stored.version
        self.now = context.now
        self.fleet_has_runners = table.has_runners()
        self.plan = Plan()
        self.deployment_id = ""
        """The active deployment, which new allocations of the current version join."""
        self.groups: defaultdict[str, dict[str, Allocation]] = defaultdict(dict)
        for allocation in view.allocations:
            self.groups[allocation.group][allocation.id] = allocation
        self.settled = view.settled or Settled()
        """The allocations that are not in `groups`, and that the plan leaves as they are."""
        self.suitability = Suitability(view, table, self.groups)
        self.edits = 0
        """Goes up with every change, so that a step can tell whether it needs repeating."""
        self.on_full_slice: Callable[[], None] = lambda: None
        self.copies_left = 0
        """How many more copies a system job may have."""
        self.older_jobs: dict[int, Job] = {}
        """The older versions that it has tried to place."""
        self._created: dict[str, Allocation] = {}
        self._updated: dict[str, Allocation] = {}
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._placer: Placer | None = None
        self._placer_version = self.version
        self._volume_claims: dict[tuple[str, int, str], VolumeClaim] = {}
        self._add_claims(view.volume_claims)

    def _add_claims(self, claims: Iterable[VolumeClaim]) -> None:
        self._volume_claims.update(((each.group, each.index, each.volume_name), each) for each in claims)

    def claim_checks(self, group: TaskGroup, index: int) -> tuple[NodeCheck, ...]:
        """The checks that keep the copy with that index on the sticky volumes that it has claimed."""
        if not self._volume_claims:
            return ()
        claims = (self._volume_claims.get((group.name, index, each.source)) for each in group.volumes if each.sticky)
        return tuple(map(has_claimed_volume, filter(None, claims)))

    def ensure_slice_space(self) -> int:
        """How many more allocations the slice may create or change. A full slice is handed over first.

        Call it only between steps, where what has been decided is sound without what follows.
        """
        space = self.context.slice_size - len(self._created) - len(self._updated) - len(self.plan.evictions)
        if space > 0:
            return space
        self.on_full_slice()
        return self.context.slice_size

    def not_stopped(self, group: str) -> list[Allocation]:
        """The group's allocations that nobody has stopped, finished ones included."""
        return [allocation for allocation in self.groups[group].values() if allocation.desired_status == "run"]

    def health(self, allocation: Allocation) -> bool | None:
        """The verdict on an allocation, or None while it is awaited. Without a runner it is healthy once placed.

        A runner judges only once, so a good verdict is set aside while a task waits for its restart.
        """
        state = allocation.state
        if state.status == "failed":
            return False
        if is_unreachable(allocation):
            return None
        if state.healthy is not None and state.health_version in (None, allocation.job_version):
            return None if state.healthy and awaits_restart(state) else state.healthy
        return None if self.has_runner(allocation) else True

    def has_runner(self, allocation: Allocation) -> bool:
        """Whether a runner is or was in charge of it, heard from or not."""
        return allocation.with_runner or (self.fleet_has_runners and self.table.expects_runner(allocation.node_id))

    @cached_property
    def removed_from_runners(self) -> int | None:
        """The last version of any group that runners ran and that the job no longer has. Read it after the stops."""
        names = {group.name for group in self.job.groups}
        removed = (each for name, members in self.groups.items() if name not in names for each in members.values())
        return max(
            (
                each.job_version
                for each in removed
                if each.desired_description == reasons.NOT_NEEDED and self.has_runner(each)
            ),
            default=None,
        )

    def placer(self, version: int | None = None) -> Placer:
        """The job's one placer. It is built on first use, since most evaluations place nothing."""
        version = self.version if version is None else version
        if self._placer is None or version != self._placer_version:
            job = self.view.job_at(version) or self.job
            context = self._context_after_evictions() if self.plan.evictions else self.context
            live: list[Placed] = [*self.live(), *self.settled.live.values()]
            self._placer, self._placer_version = Placer(job, self.table, context, live), version
            if job is not self.job:
                self.older_jobs[version] = job
        return self._placer

    def live(self) -> list[Allocation]:
        """Without the settled ones, of which a job has none while it has copies to update."""
        return [each for group in self.groups.values() for each in group.values() if each.live]

    def _context_after_evictions(self) -> EvaluationContext:
        """The context without this plan's victims, which the store still lists although their room is given away."""
        gone, stored = {each.id for each in self.plan.evictions}, self.context.occupants
        return replace(self.context, occupants=lambda ids: [each for each in stored(ids) if each.id not in gone])

    def check_at(self, time: float) -> None:
        if self.plan.check_at is None or time < self.plan.check_at:
            self.plan.check_at = time

    def is_due(self, time: float) -> bool:
        """Whether that time has come. If it is still to come, the job is evaluated again then."""
        if self.now < time < inf:
            self.check_at(time)
        return time <= self.now

    def change(self, allocation: Allocation, **fields: Any) -> Allocation:
        self.edits += 1
        group = self.groups[allocation.group]
        changed = group[allocation.id] = group[allocation.id].changed(**{"modified_at": self.now} | fields)
        (self._created if allocation.id in self._created else self._updated)[allocation.id] = changed
        return changed

    def update_in_place(self, allocation: Allocation) -> Allocation:
        self._counts[allocation.group]["in_place"] += 1
        return self.change(
            allocation, job_version=self.version, priority=self.job.priority, deployment_id=self.deployment_id
        )

    def stop(self, allocation: Allocation, reason: str, *, released: bool = False) -> Allocation:
        """Stops an allocation. `released` says that the caller has already given its claim back to the placer."""
        if allocation.live:
            if not released:
                (self.table if self._placer is None else self._placer).release([allocation])
            if reason not in (reasons.UPDATED, reasons.MIGRATED):
                self._counts[allocation.group]["stop"] += 1
        self.plan.trigger = reasons.TRIGGERS.get(reason, self.plan.trigger)
        lost = reason in reasons.LOSSES or (allocation.live and allocation.disconnected_at is not None)
        # Only a runner reports on tasks, which tells of one that came after the allocation to a node now purged.
        with_runner = self.has_runner(allocation) or bool(allocation.state.tasks)
        return self.change(
            allocation, desired_status="stop", desired_description=reason, lost=lost, with_runner=with_runner
        )

    def create(
        self,
        group: str,
        version: int,
        kind: PlacementKind,
        choices: Sequence[NodeChoice],
        details: Iterable[dict[str, Any]],
    ) -> list[Allocation]:
        """An allocation for each spot. `details` has the fields that differ among them, such as the index."""
        job = self.view.job_at(version) or self.job
        shared: dict[str, Any] = {
            "namespace": job.namespace,
            "job_id": job.id,
            "job_version": version,
            "job_type": job.type,
            "group": group,
            "priority": job.priority,
            "eval_id": self.context.eval_id,
            "deployment_id": self.deployment_id if version == self.version else "",
            "canary": kind == "canary",
            "created_at": self.now,
            "modified_at": self.now,
            "state": UNREPORTED,
        }
        members = self.groups[group]
        created = []
        for new_id, choice, own in zip(new_ids(len(choices)), choices, details, strict=False):
            node = choice.node
            if node.has_runner:
                own["with_runner"] = True
            allocation = Allocation(id=new_id, node_id=node.id, node=node.name, claim=choice.claim, **shared, **own)
            members[new_id] = self._created[new_id] = allocation
            created.append(allocation)
            if choice.claim.volumes:
                self._add_claims(claims_made_by(allocation))
            if allocation.previous_id:
                self.change(members[allocation.previous_id], next_id=new_id)
            for victim in choice.evicted:
                self._evict(victim, allocation)
        self._counts[group][kind] += len(created)
        self.edits += len(created)
        return created

    def _evict(self, victim: Allocation, by: Allocation) -> None:
        self._counts[by.group]["preemptions"] += 1
        self.plan.evictions.append(
            victim.changed(
                desired_status="evict",
                desired_description=f"Preempted by alloc ID {by.id}",
                preempted_by=by.id,
                modified_at=self.now,
            )
        )

    def record_failure(self, group: str, version: int, kind: PlacementKind, failure: Failure | None) -> None:
        if failure is None:
            return
        self.plan.unplaced.setdefault(group, Counter())[PendingPlacement(version, kind)] += failure.unplaced
        if earlier := self.plan.failures.get(group):
            # Whether room was lacking for any of them decides whether the job watches capacity.
            lacking = earlier.dimension_exhausted or failure.dimension_exhausted
            failure = earlier.changed(unplaced=earlier.unplaced + failure.unplaced, dimension_exhausted=lacking)
        self.plan.failures[group] = failure

    def start_pass(self) -> None:
        """Forget what an earlier pass could not place, since this one tries it all again."""
        self.plan.failures.clear()
        self.plan.unplaced.clear()
        self.plan.over_limit = 0
        self.suitability.start_pass()

    def _discard(self, allocation: Allocation) -> None:
        """Forget one that this plan both created and stopped: once stored, its claim would never be given back."""
        members = self.groups[allocation.group]
        del members[allocation.id], self._created[allocation.id]
        if allocation.previous_id:
            self.change(members[allocation.previous_id], next_id=allocation.next_id)
        if allocation.next_id:
            self.change(members[allocation.next_id], previous_id=allocation.previous_id)

    def _collect(self, plan: Plan) -> None:
        for allocation_id in [each.id for each in self._created.values() if each.desired_status != "run"]:
            self._discard(self._created[allocation_id])
        plan.placements, plan.updates = list(self._created.values()), list(self._updated.values())

    def cut_slice(self) -> Plan:
        """Take out what has been decided since the last slice."""
        whole = self.plan
        plan = Plan(
            evictions=whole.evictions,
            changes={group: GroupChanges(**counts) for group, counts in self._counts.items()},
            deployments=whole.deployments,
            revert_to=whole.revert_to,
            trigger=whole.trigger,
            partial=True,
        )
        self._collect(plan)
        whole.evictions, whole.deployments, whole.revert_to = [], [], None
        self._created, self._updated, self._counts = {}, {}, defaultdict(Counter)
        return plan

    def finish(self) -> Plan:
        self._collect(self.plan)
        for group, members in self.groups.items():
            if untouched := sum(members[name].live for name in members.keys() - self._created - self._updated.keys()):
                self._counts[group]["ignore"] += untouched
        for group, statuses in self.settled.statuses.items():
            if untouched := statuses["pending"] + statuses["running"]:
                self._counts[group]["ignore"] += untouched
        for group, unplaced in self.plan.unplaced.items():
            counts = self._counts[group]
            for pending, number in unplaced.items():
                counts[pending.kind] += number
            # An allocation whose replacement found no room is untouched, but is counted as the update that it awaits.
            counts["ignore"] = max(0, counts["ignore"] - unplaced[PendingPlacement(self.version, "destructive")])
        self.plan.changes = {group: GroupChanges(**counts) for group, counts in self._counts.items()}
        return self.plan
