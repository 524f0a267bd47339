"""What a plan means for a job's evaluations and its status. A job has at most one blocked evaluation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from serai.model.allocation import is_stopping
from serai.model.evaluation import Evaluation, GroupChanges
from serai.model.event import Event
from serai.model.node import Node
from serai.model.record import new_id
from serai.model.stored_job import GroupSummary, JobState, StoredJob
from serai.scheduling import holds, outcome
from serai.scheduling.plan import JobView, Plan
from serai.validation.limits import MAX_TOTAL_COUNT

STABLE_VERSIONS_KEPT = 10
_WAITS_FOR_A_NODE = "created to place remaining allocations"


@dataclass(frozen=True)
class JobEvaluations:
    state: JobState
    pending: Sequence[Evaluation]
    """Oldest first. One plan answers them all."""
    blocked: Evaluation | None


@dataclass(frozen=True)
class EvaluationResult:
    evaluations: list[Evaluation]
    """Those to write, oldest first."""
    state: JobState


def batch_has_finished(stored: StoredJob, evaluations: JobEvaluations) -> bool:
    """Whether a batch job is dead at its current revision, with no evaluation pending. See `JobView.finished`."""
    state = evaluations.state
    ended = state.status == "dead" and state.job_revision == stored.revision
    return ended and stored.job.is_batch and not evaluations.pending


def child_has_ended(run: JobView, evaluations: JobEvaluations, nodes: Mapping[str, Node]) -> bool:
    """Whether nothing of a launched job runs, is stopping, or may yet be placed."""
    settled = evaluations.state.job_revision == run.stored.revision and not evaluations.pending
    if not settled or evaluations.state.status != "dead":
        return False
    return not any(
        each.live or (not each.lost and is_stopping(each, nodes.get(each.node_id))) for each in run.allocations
    )


def current_evaluation(view: JobView, evaluations: JobEvaluations, woken_by: Event | None, now: float) -> Evaluation:
    """The evaluation that a plan belongs to. If none was queued or woken, a new one, stored only if needed."""
    if evaluations.pending:
        return evaluations.pending[-1]
    woken_by = woken_by or holds.release_of(view.stored, evaluations.blocked)
    if woken_by and evaluations.blocked:
        return evaluations.blocked.changed(woken_by=woken_by, node_id=woken_by.node_id)
    job = view.stored.job
    return Evaluation(
        id=new_id(),
        namespace=job.namespace,
        job_id=job.id,
        job_version=view.stored.version,
        type=job.type,
        priority=job.priority,
        triggered_by="node-update" if woken_by else "",
        woken_by=woken_by,
        node_id=woken_by.node_id if woken_by else "",
        created_at=now,
    )


def finish_evaluations(
    view: JobView, evaluations: JobEvaluations, evaluation: Evaluation, plan: Plan, now: float
) -> EvaluationResult:
    if plan.partial:
        return _record_slice(evaluations, evaluation, plan, now)
    blocked, written = evaluations.blocked, []
    if view.stored.hold:
        return EvaluationResult(*holds.finish(view, evaluations.state, evaluations.pending, blocked, evaluation, now))
    deployment = plan.deployments[-1] if plan.deployments else view.deployment
    # Placement workers learn what a job waits for from the events of its evaluations.
    watches_more = bool(evaluations.state.watches) and not plan.watches.issubset(evaluations.state.watches)
    if evaluations.pending or plan.placements or plan.updates or ((plan.failures or watches_more) and not blocked):
        current = deployment is not None and deployment.job_version == view.stored.version
        new_blocked = _new_blocked(evaluation, plan, now) if plan.failures else None
        result = {
            "status": "complete",
            "description": _description(plan),
            "kept": plan.kept,
            "failures": plan.failures,
            "blocked_eval": new_blocked.id if new_blocked else None,
            "deployment_id": deployment.id if deployment and current else "",
            "modified_at": now,
        }
        if blocked and blocked.id != evaluation.id:
            written.append(_canceled(blocked, now))
        superseded = result | {"description": f"answered together with evaluation {evaluation.id[:8]}"}
        written += [earlier.changed(**superseded) for earlier in evaluations.pending[:-1]]
        written.append(_with_plan_totals(evaluation, plan).changed(**result))
        written += [new_blocked] if new_blocked else []
        blocked = new_blocked
    elif blocked and not plan.failures:
        written.append(_canceled(blocked, now))
        blocked = None
    elif blocked and (blocked.failures != plan.failures or watches_more):
        written.append(blocked.changed(failures=plan.failures, description=_WAITS_FOR_A_NODE, modified_at=now))

    old = evaluations.state
    newly_stable = plan.stable and view.stored.version not in old.stable_versions
    summary, live = _summary(view, plan)
    status = _status(view, plan, live)
    state = old.changed(
        status=status,
        summary=summary,
        job_revision=view.stored.revision,
        priority=view.stored.job.priority,
        blocked_eval=blocked.id if blocked else "",
        # A job that has just been served goes to the back, or one of 10,000 copies would keep a later job waiting.
        blocked_since=(now if plan.placements else old.blocked_since or now) if blocked else 0,
        deployment_id=deployment.id if deployment else "",
        watches=() if status == "dead" else tuple(sorted(plan.watches)),
        kept=plan.kept,
        stable_versions=(*old.stable_versions, *[view.stored.version] * newly_stable)[-STABLE_VERSIONS_KEPT:],
        **outcome.fields(view, old, evaluations.pending, status, plan),
    )
    return EvaluationResult(written, old if state == old else state.changed(modified_at=now))


def _record_slice(evaluations: JobEvaluations, evaluation: Evaluation, plan: Plan, now: float) -> EvaluationResult:
    """Records a partial plan. The evaluation stays pending, and the summary is left, until the last slice."""
    pending = _with_plan_totals(evaluation, plan).changed(
        status="pending", description="", failures={}, modified_at=now
    )
    old = evaluations.state
    state = old.changed(
        status="running" if plan.placements or old.status == "running" else "pending",
        blocked_eval="" if old.blocked_eval == evaluation.id else old.blocked_eval,
        deployment_id=plan.deployments[-1].id if plan.deployments else old.deployment_id,
        modified_at=now,
    )
    return EvaluationResult([pending], state)


def after_slice(
    view: JobView, evaluations: JobEvaluations, plan: Plan, result: EvaluationResult
) -> tuple[JobView, JobEvaluations]:
    """The job as the store has it once a partial plan is committed."""
    pending = [*evaluations.pending[:-1], *result.evaluations]
    blocked = evaluations.blocked if result.state.blocked_eval else None
    return view.after(plan), JobEvaluations(result.state, pending, blocked)


def _with_plan_totals(evaluation: Evaluation, plan: Plan) -> Evaluation:
    """With the plan's work added to that of its earlier slices."""
    changes = evaluation.changes | {
        group: _sum(evaluation.changes[group], later) if group in evaluation.changes else later
        for group, later in plan.changes.items()
    }
    cause = evaluation.triggered_by or plan.trigger
    return evaluation.changed(triggered_by=cause, placed=evaluation.placed + len(plan.placements), changes=changes)


def _sum(earlier: GroupChanges, later: GroupChanges) -> GroupChanges:
    """The changes of two slices together. What the earlier one made is not counted as ignored by the later."""
    counts = {name: count + getattr(later, name) for name, count in earlier}
    return GroupChanges(**counts | {"ignore": max(0, later.ignore - earlier.made)})


def _description(plan: Plan) -> str:
    notes = [plan.kept.describe()] if plan.kept else []
    if plan.over_limit:
        notes.append(f"a job may have {MAX_TOTAL_COUNT:,} allocations, so {plan.over_limit:,} more are not placed")
    return "; ".join(notes)


def fail_evaluations(evaluations: JobEvaluations, evaluation: Evaluation, reason: str, now: float) -> EvaluationResult:
    """Fails the evaluations of a job that the scheduler cannot plan. It waits for nothing until it is changed."""
    current = evaluation.changed(triggered_by=evaluation.triggered_by or "job-update")
    involved = {each.id: each for each in (evaluations.blocked, *evaluations.pending, current) if each}
    failed = [each.changed(status="failed", description=reason, modified_at=now) for each in involved.values()]
    return EvaluationResult(
        failed, evaluations.state.changed(blocked_eval="", blocked_since=0, watches=(), modified_at=now)
    )


def _new_blocked(evaluation: Evaluation, plan: Plan, now: float) -> Evaluation:
    return evaluation.changed(
        id=new_id(),
        triggered_by="queued-allocs",
        status="blocked",
        description=_WAITS_FOR_A_NODE,
        previous_eval=evaluation.id,
        failures=plan.failures,
        node_id="",
        woken_by=None,
        warnings=(),
        placed=0,
        changes={},
        kept=plan.kept,
        created_at=now,
        modified_at=now,
    )


def _canceled(blocked: Evaluation, now: float) -> Evaluation:
    return blocked.changed(status="canceled", description="a later evaluation took its place", modified_at=now)


def _summary(view: JobView, plan: Plan) -> tuple[dict[str, GroupSummary], bool]:
    """The counts once the plan is committed, and whether any allocation is live."""
    updated = {allocation.id: allocation for allocation in plan.updates}
    names = [*(group.name for group in view.stored.job.groups), *(plan.kept.copies if plan.kept else ())]
    counts: dict[str, Counter[str]] = {name: Counter() for name in names}
    live = bool(plan.placements or (view.settled and view.settled.live))
    for group, statuses in view.settled.statuses.items() if view.settled else ():
        counts[group].update({"starting" if status == "pending" else status: n for status, n in statuses.items()})
    for allocation in (updated.get(each.id, each) for each in view.allocations):
        live = live or allocation.live
        # Without a runner nobody reports the end of an allocation that was told to stop.
        status = allocation.client_status
        status = "complete" if status == "pending" and not allocation.live else status
        counts.get(allocation.group, Counter())["starting" if status == "pending" else status] += 1
    for group, count in Counter(allocation.group for allocation in plan.placements).items():
        counts[group]["starting"] += count
    for group, failure in plan.failures.items():
        counts[group]["queued"] = failure.unplaced
    return {group: GroupSummary(**count) for group, count in counts.items()}, live


def _status(view: JobView, plan: Plan, live: bool) -> Literal["pending", "running", "dead"]:
    job = view.stored.job
    if view.stored.stop:
        return "dead"
    if live or job.is_parent:
        return "running"
    return "pending" if plan.failures or plan.check_at or job.type == "system" else "dead"
