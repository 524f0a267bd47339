"""Why one job is not placed, and the smallest changes that would place it."""

from serai.model.explanation import Explanation, Fix, GroupExplanation, NearNode
from serai.scheduling.explain.case import Case, examine
from serai.scheduling.explain.conditions import condition_of, never_fits
from serai.scheduling.explain.fleet import Fleet
from serai.scheduling.explain.needs import need_text
from serai.scheduling.explain.proof import prove
from serai.scheduling.explain.proposals import Proposal, proposals_for
from serai.scheduling.explain.survey import Survey
from serai.scheduling.explain.wording import counted
from serai.scheduling.plan import Context, JobView
from serai.scheduling.table import NodeTable

MAX_NEAREST = 3
MAX_FIXES = 3

# Under `distinct_property` a changed node may still take no copy, so a few more are tried than there are copies.
_SPARE_NODES = 16

NO_NODES = "no node has joined the cluster. Start `serai worker probe` and `serai worker runner` on a machine"


def why(view: JobView, table: NodeTable, context: Context) -> Explanation:
    """The table is left as it is."""
    fleet, job = Fleet(table, context), view.stored.job
    case = examine(view, fleet)
    groups = tuple(_explain(case, survey, fleet) for survey in case.surveys)
    if groups:
        unplaced = counted(sum(group.unplaced for group in groups), "allocation")
        summary = f"{unplaced} cannot be placed" + ("" if len(table) else f": {NO_NODES}")
        return Explanation(namespace=job.namespace, job_id=job.id, status="blocked", summary=summary, groups=groups)
    if case.plan.placements:
        missing = counted(len(case.plan.placements), "allocation")
        summary = f"there is room for the {missing} that it lacks. If that lasts, check that a placement worker runs"
        return Explanation(namespace=job.namespace, job_id=job.id, status="placeable", summary=summary)
    return Explanation(namespace=job.namespace, job_id=job.id, status="settled", summary=_settled(view))


def _settled(view: JobView) -> str:
    if view.stored.stop or view.stored.job.stop:
        return "it is stopped"
    if view.stored.job.is_parent:
        return "it only launches other jobs; ask about one of those"
    live = sum(allocation.live for allocation in view.allocations)
    parts = [f"nothing waits for a node, and {counted(live, 'allocation')} {'is' if live == 1 else 'are'} placed"]
    failed = [
        a for a in view.allocations if a.client_status == "failed" and a.desired_status == "run" and not a.next_id
    ]
    if failed:
        parts.append(f"{len(failed)} failed and not replaced yet: see `serai alloc status {failed[-1].id[:8]}`")
    if view.deployment and view.deployment.status in ("running", "paused", "failed"):
        parts.append(f"deployment {view.deployment.id[:8]}: {view.deployment.description}")
    return "; ".join(parts)


def _note(case: Case, survey: Survey) -> str:
    version, _ = next(iter(case.plan.unplaced[survey.group.name]))
    return {
        "update": "this is an update: the old copies keep running, and the room that one would leave counts as free",
        "canary": "these are canaries: they need room beside the copies that run",
        "older-version": f"the deployment is held, so missing copies come back as version {version}",
    }.get(survey.purpose, "")


def _explain(case: Case, survey: Survey, fleet: Fleet) -> GroupExplanation:
    name = survey.group.name
    unplaced = case.plan.failures[name].unplaced
    nearest = []
    for row in survey.ranked[:MAX_NEAREST].tolist():
        node, needs = survey.table.at(row), tuple(need_text(survey, line, row) for line in survey.failed_by(row))
        nearest.append(NearNode(node=node.name, node_id=node.id, needs=needs))
    fixes: list[Fix] = []
    enough: list[Proposal] = []
    for proposal in proposals_for(survey, unplaced + _SPARE_NODES):
        if len(enough) == MAX_FIXES or any(map(proposal.overdoes, enough)):
            continue
        if proof := prove(proposal, [case], fleet, name):
            fixes.append(proof.fix)
            if not proof.fix.unplaced:
                enough.append(proposal)
    return GroupExplanation(
        group=name,
        unplaced=unplaced,
        conditions=tuple(condition_of(survey, line) for line in survey.lines),
        note=_note(case, survey),
        never_fits=never_fits(survey),
        nearest=tuple(nearest),
        fixes=tuple(sorted(fixes, key=lambda fix: fix.unplaced > 0)[:MAX_FIXES]),
    )
