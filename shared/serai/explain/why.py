"""Why one job is not placed, and the smallest changes that would place it."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Literal

from serai.explain.conditions import condition_of, never_fits
from serai.explain.diagnosis import Diagnosis, diagnose
from serai.explain.faults import START_RUNNER, unreported
from serai.explain.fleet import NO_RECORDS, ClusterRecords, ExplainedFleet
from serai.explain.matrix import ConditionMatrix
from serai.explain.needs import need_text
from serai.explain.proposals import Proposal, proposals_for
from serai.explain.task_needs import lacks
from serai.explain.verification import verified_fixes
from serai.model.commands import command_line
from serai.model.explanation import Explanation, Fix, GroupExplanation, NearNode
from serai.model.scheduler_config import RESUME_COMMAND
from serai.model.wording import counted, listed
from serai.scheduling.feasibility.failure import OVER_LIMIT
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import EvaluationContext, JobView
from serai.validation import start_failures
from serai.validation.limits import MAX_TOTAL_COUNT

MAX_NEAREST = 3
MAX_FIXES = 3
"""Of those that are harmless, and again of those that are not."""

# Under `distinct_property` a changed node may still take no copy, so a few more are tried than there are copies.
_SPARE_NODES = 16

NO_NODES = (
    "no node has joined the cluster. "
    "Start `serai agent` on a machine, or `serai worker probe` and `serai worker runner`"
)


def why(
    view: JobView, table: NodeTable, context: EvaluationContext, records: ClusterRecords = NO_RECORDS
) -> Explanation:
    """Explains why the job waits, and what would place it. The table is left as it is."""
    fleet, job = ExplainedFleet(table, context, records), view.stored.job
    if hold := view.stored.hold:
        status: Literal["settled", "blocked"] = "settled" if hold.kind == "canceled" else "blocked"
        return Explanation(namespace=job.namespace, job_id=job.id, status=status, summary=hold.describe())
    diagnosis = diagnose(view, fleet)
    groups = tuple(_explain(diagnosis, matrix, fleet) for matrix in diagnosis.matrices)
    kept = diagnosis.plan.kept and diagnosis.plan.kept.changed(
        reasons=_reasons_not_to_start(view, diagnosis.plan.kept.reasons)
    )
    unknown = unreported(view.after(diagnosis.plan).allocations, table.get)
    lacking = lacks(job, view.allocations)
    answer = partial(
        Explanation, namespace=job.namespace, job_id=job.id, groups=groups, kept=kept, unknown=unknown, lacks=lacking
    )
    if groups:
        unplaced = counted(sum(group.unplaced for group in groups), "allocation")
        return answer(
            status="blocked", summary=f"{unplaced} cannot be placed" + ("" if len(table) else f": {NO_NODES}")
        )
    if kept:
        return answer(status="kept", summary=kept.describe())
    if unknown:
        number = counted(sum(len(each.allocations) for each in unknown), "allocation")
        return answer(status="unknown", summary=f"nobody reports on {number}, which may or may not be running")
    if diagnosis.plan.placements:
        missing = counted(len(diagnosis.plan.placements), "allocation")
        summary = f"there is room for the {missing} that it lacks. If that lasts, check that a placement worker runs"
        if context.config.paused:
            summary = f"there is room for the {missing} that it lacks, but placement is paused: run {RESUME_COMMAND}"
        return answer(status="placeable", summary=summary)
    if lacking and not lacking[0].running:
        return answer(status="waiting", summary=str(lacking[0].need.changed(detail="")))
    return answer(status="settled", summary="; ".join(_settled(view, table)))


def _reasons_not_to_start(view: JobView, groups: Collection[str]) -> dict[str, tuple[str, ...]]:
    advised = start_failures(view.stored.job, with_advice=True)
    return {name: tuple(advised[name]) for name in groups if name in advised}


def _settled(view: JobView, table: NodeTable) -> Iterator[str]:
    job = view.stored.job
    if view.stored.stop or job.stop:
        yield "it is stopped"
        return
    if job.is_parent:
        yield "it only launches other jobs"
    else:
        yield from _progress(view, table)
    for name, (reason, *_) in _reasons_not_to_start(view, [group.name for group in job.groups if group.count]).items():
        yield f'group "{name}" is known not to start: {reason}'


def _progress(view: JobView, table: NodeTable) -> Iterator[str]:
    live = [allocation for allocation in view.allocations if allocation.live]
    last = [each for each in view.allocations if each.desired_status == "run" and not each.next_id]
    if view.stored.job.is_batch and last and all(each.client_status == "complete" for each in last):
        yield f"its {counted(len(last), 'allocation')} {'has' if len(last) == 1 else 'have'} completed"
        return
    yield f"nothing waits for a node, and {counted(len(live), 'allocation')} {'is' if len(live) == 1 else 'are'} placed"
    if idle := [each for each in live if each.state.status == "pending" and not table.expects_runner(each.node_id)]:
        nodes = listed(sorted({each.node for each in idle}))
        yield f"{len(idle):,} pending where there is no runner, on {nodes}: unless a script runs them, {START_RUNNER}"
    failed = [
        a for a in view.allocations if a.client_status == "failed" and a.desired_status == "run" and not a.next_id
    ]
    if failed:
        status = command_line("alloc status", failed[-1].id[:8], namespace=failed[-1].namespace)
        yield f"{len(failed)} failed and not replaced yet: see `{status}`"
    if view.deployment and view.deployment.status in ("running", "paused", "failed"):
        yield f"deployment {view.deployment.id[:8]}: {view.deployment.description}"


def _note(diagnosis: Diagnosis, matrix: ConditionMatrix) -> str:
    if OVER_LIMIT in diagnosis.plan.failures[matrix.group.name].constraint_filtered:
        return f"a job may have {MAX_TOTAL_COUNT:,} allocations, and this one has: split it, by pool for one"
    cause = "the new version is known not to start" if diagnosis.plan.kept else "the deployment is held"
    return {
        "update": (
            "this is an update: the old copies keep running, and the room and ports that one would leave count as free"
            + (
                ""
                if (matrix.considered == matrix.table.present).all()
                else ". Nodes that need no new copy are left out"
            )
        ),
        "canary": "these are canaries: they need room and ports beside the copies that run",
        "older-version": f"{cause}, so missing copies come back as version {matrix.version}",
    }.get(matrix.purpose, "")


def _explain(diagnosis: Diagnosis, matrix: ConditionMatrix, fleet: ExplainedFleet) -> GroupExplanation:
    name = matrix.group.name
    nearest = []
    for row in matrix.ranked[:MAX_NEAREST].tolist():
        node, needs = (
            matrix.table.at(row),
            tuple(need_text(matrix, condition, row) for condition in matrix.failed_by(row)),
        )
        nearest.append(NearNode(node=node.name, node_id=node.id, needs=needs))
    return GroupExplanation(
        group=name,
        unplaced=diagnosis.plan.failures[name].unplaced,
        conditions=tuple(condition_of(matrix, condition) for condition in matrix.conditions),
        note=_note(diagnosis, matrix),
        never_fits=never_fits(matrix),
        nearest=tuple(nearest),
        fixes=_fixes(diagnosis, matrix, fleet),
        failure=diagnosis.plan.failures[name],
    )


def _fixes(diagnosis: Diagnosis, matrix: ConditionMatrix, fleet: ExplainedFleet) -> tuple[Fix, ...]:
    name = matrix.group.name
    fixes: list[Fix] = []
    enough: list[tuple[Proposal, Fix]] = []
    for proposal in proposals_for(matrix, diagnosis.plan.failures[name].unplaced + _SPARE_NODES):
        if sum(not fix.harms for _, fix in enough) >= MAX_FIXES:
            break
        smaller = [fix for other, fix in enough if proposal.is_superset_of(other)]
        for verified in verified_fixes(proposal, smaller, [diagnosis], fleet, name):
            fixes.append(verified.fix)
            if not verified.fix.unplaced:
                enough.append((proposal, verified.fix))
    fixes.sort(key=lambda fix: fix.unplaced > 0)
    harmless, harmful = [fix for fix in fixes if not fix.harms], [fix for fix in fixes if fix.harms]
    return (*harmless[:MAX_FIXES], *harmful[:MAX_FIXES])
