"""Plans the changes that make a job's allocations match the job."""

from dataclasses import replace
from functools import partial

from serai.events.node_changes import CAPACITY
from serai.model.evaluation import Kept
from serai.scheduling import wake
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import EvaluationContext, JobView, Plan
from serai.scheduling.reconcile.deployment_control import DeploymentControl
from serai.scheduling.reconcile.forced_stops import apply_forced_stops
from serai.scheduling.reconcile.kept_version import VersionFallback, find_fallback
from serai.scheduling.reconcile.plan_builder import PlanBuilder
from serai.scheduling.reconcile.replicated import ReplicatedGroup
from serai.scheduling.reconcile.system import SystemGroup
from serai.validation.limits import MAX_TOTAL_COUNT


def evaluate(view: JobView, table: NodeTable, context: EvaluationContext) -> Plan:
    """Plans what to do about a job now, from its state alone, whatever triggered the evaluation.

    Once the plan is committed, another call finds nothing to do; if only part was committed, it plans the rest.
    The table is left as it will be after the commit.
    """
    if view.stored.hold:
        return _plan_while_held(view, table, context)
    if fallback := find_fallback(view, table):
        view = view.with_version(fallback.working)
    builder = PlanBuilder(view, table, context)
    builder.on_full_slice = partial(_commit_slice, builder, None)
    try:
        apply_forced_stops(builder)
        rollout = DeploymentControl(builder, fallback)
        if view.stored.stop or builder.job.is_parent:
            rollout.finish()
            return builder.finish()
        builder.on_full_slice = partial(_commit_slice, builder, rollout)
        if view.allocations or view.deployment:
            rollout.advance()
        while _make_pass(builder, rollout):
            pass
    except _DeclinedError as declined:
        return declined.plan
    finally:
        del builder.on_full_slice  # A cycle would leave every allocation to the garbage collector.
    rollout.finish()
    plan = builder.finish()
    plan.kept = fallback and _kept_version(builder, fallback)
    plan.watches = _watches(builder, plan)
    return plan


def _plan_while_held(view: JobView, table: NodeTable, context: EvaluationContext) -> Plan:
    """Places nothing. An allocation can be live only if the job was stopped just before, and that stop still holds."""
    if not any(each.live for each in view.allocations):
        return Plan()
    return evaluate(replace(view, stored=view.stored.changed(stop=True, hold=None)), table, context)


class _DeclinedError(Exception):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan


def _commit_slice(builder: PlanBuilder, rollout: DeploymentControl | None) -> None:
    if rollout:
        rollout.record()
    plan = builder.cut_slice()
    if not builder.context.commit_slice(plan):
        raise _DeclinedError(plan)


def _kept_version(builder: PlanBuilder, fallback: VersionFallback) -> Kept:
    copies = {group.name: sum(each.live for each in builder.not_stopped(group.name)) for group in builder.job.groups}
    reasons = {group: tuple(why) for group, why in fallback.reasons.items()}
    return Kept(version=builder.version, copies=copies, reasons=reasons)


def _watches(builder: PlanBuilder, plan: Plan) -> frozenset[str]:
    watches = wake.watches(builder.job, plan.failures)
    if any(pending.kind == "destructive" for unplaced in plan.unplaced.values() for pending in unplaced):
        watches |= {wake.REPLACING, CAPACITY}
    if watches:
        if plan.kept:
            watches |= {wake.OLDER_VERSION}
        for older in builder.older_jobs.values():
            watches |= wake.watches(older, plan.failures) | {wake.OLDER_VERSION, CAPACITY}
    return watches


def _make_pass(builder: PlanBuilder, rollout: DeploymentControl) -> bool:
    """True if another pass can get further: after a promotion, or an update that made room or ended a version."""
    builder.start_pass()
    kind = SystemGroup if builder.job.is_system else ReplicatedGroup
    groups = [kind(builder, rollout, group) for group in builder.job.groups]
    # All stops come first, so that one group can use the room that another gives up.
    for group in groups:
        group.shrink()
    builder.copies_left = MAX_TOTAL_COUNT - len(builder.settled) - sum(len(group.copies) for group in groups)
    replaced = False
    for group in groups:
        group.grow()
        replaced |= group.update()
    return rollout.advance() or (replaced and bool(builder.plan.failures or builder.older_jobs))
