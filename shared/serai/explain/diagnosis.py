"""What the scheduler makes of a job as things are."""

from collections import Counter
from typing import NamedTuple

from serai.explain.fleet import ExplainedFleet
from serai.explain.matrix import ConditionMatrix, Purpose, UnplacedCopy
from serai.explain.simulation import Simulation
from serai.model.allocation import Allocation
from serai.model.job import TaskGroup
from serai.scheduling.feasibility.filters import conditions_of, passing
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import JobView, PendingPlacement, Plan
from serai.scheduling.ranking.placer import Placer
from serai.scheduling.reconcile.blocked_update import fleet_for_update
from serai.scheduling.reconcile.plan_builder import PlanBuilder
from serai.scheduling.reconcile.previous_allocation import runner_requirement

_PURPOSES: dict[str, Purpose] = {"destructive": "update", "canary": "canary"}


class Diagnosis(NamedTuple):
    view: JobView
    plan: Plan
    matrices: list[ConditionMatrix]
    """One for each group that fails."""

    @property
    def updating(self) -> list[str]:
        """The groups whose update is blocked."""
        return [name for name, unplaced in self.plan.unplaced.items() if _main_pending(unplaced).kind == "destructive"]


def diagnose(view: JobView, fleet: ExplainedFleet) -> Diagnosis:
    simulation = Simulation(fleet)
    plan = simulation.run(view)
    after = view.after(plan)
    carried_out = view.versions[plan.kept.version] if plan.kept else view.stored
    failing = (group.name for group in carried_out.job.groups if group.name in plan.failures)
    return Diagnosis(view, plan, [_matrix(after, plan, name, simulation.table, fleet) for name in failing])


def _main_pending(unplaced: Counter[PendingPlacement]) -> PendingPlacement:
    """An update if one is blocked, since the old copies' room and ports hide what blocks it. Otherwise the first."""
    return min(unplaced, key=lambda pending: pending.kind != "destructive")


def _matrix(view: JobView, plan: Plan, name: str, table: NodeTable, fleet: ExplainedFleet) -> ConditionMatrix:
    """`view` and `table` are as the plan leaves them."""
    version, kind = _main_pending(plan.unplaced[name])
    job = view.versions.get(version, view.stored).job
    group = job.group(name)
    assert group is not None
    purpose = _PURPOSES.get(kind, "copy") if version == view.stored.version else "older-version"
    live = [allocation for allocation in view.allocations if allocation.live]
    builder = PlanBuilder(view, table, fleet.context)
    index, needs_runner = (0, False) if job.is_system else _open_slot(builder, group, version, purpose)
    if purpose == "update":
        leaving, table, trackers, considered = fleet_for_update(job, group, version, live, table)
        gone = {each.id for each in leaving}
        live = [each for each in live if each.id not in gone]
    else:
        trackers, considered = Placer(job, table, fleet.context, live).trackers(group), table.present.copy()
    if job.is_system:
        rows = (table.row_of(each.node_id) for each in (*live, *_completed(view, version)) if each.group == name)
        considered[[row for row in rows if row is not None]] = False
        # It waits for the very nodes that suit it but are full. No other node can stand in for those.
        if plan.failures[name].dimension_exhausted:
            considered &= passing(table, conditions_of(job, group), table.available)
    request = UnplacedCopy(job, version, group, index, purpose, needs_runner, builder.claim_checks(group, index))
    return ConditionMatrix(request, table, trackers, fleet, considered, live)


def _completed(view: JobView, version: int) -> list[Allocation]:
    """That version's batch work that has run to its end."""
    wanted = (each for each in view.allocations if each.desired_status == "run" and each.job_version == version)
    return [each for each in wanted if view.stored.job.is_batch and each.client_status == "complete"]


def _open_slot(builder: PlanBuilder, group: TaskGroup, version: int, purpose: Purpose) -> tuple[int, bool]:
    """The index of a copy that waits, and whether it needs a runner. Those that do are placed first."""
    view = builder.view
    own = [each for each in view.allocations if each.live and each.group == group.name]
    if purpose in ("update", "canary"):
        current = {each.index for each in own if each.job_version == version}
        indexes = {each.index for each in own} - current
    else:
        filled = [*own, *(each for each in _completed(view, version) if each.group == group.name)]
        indexes = set(range(group.count)) - {each.index for each in filled if not (each.canary or each.disconnected_at)}
    needs_runner = runner_requirement(builder, group.name)
    index = min(indexes, key=lambda index: (not needs_runner(index), index), default=0)
    return index, needs_runner(index)
