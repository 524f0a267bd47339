"""The changes that would unblock the most jobs."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

from serai.explain.diagnosis import Diagnosis, diagnose
from serai.explain.fleet import NO_RECORDS, ClusterRecords, ExplainedFleet
from serai.explain.impact import waking_order
from serai.explain.matrix import constraints_of
from serai.explain.proposals import MAX_NODES, Change, Proposal, proposals_for
from serai.explain.verification import verified_fixes
from serai.model.explanation import Remedies, Remedy
from serai.scheduling.feasibility.demand import demand_of
from serai.scheduling.feasibility.distinct import distinct_rules
from serai.scheduling.feasibility.filters import conditions_of
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import EvaluationContext, JobView, Plan

MAX_REMEDIES = 10
"""Of those that are harmless, and again of those that are not."""
MAX_TRIED = 24

# A proposal keeps a copy of the table alive, so of the jobs that propose one change, only this many name its nodes.
MAX_SAMPLED_JOBS = 16

_Key = tuple[str, ...]


@dataclass
class _Proposers:
    effort: float
    diagnoses: list[Diagnosis] = field(default_factory=list)


def remedies(
    views: Iterable[JobView], table: NodeTable, context: EvaluationContext, records: ClusterRecords = NO_RECORDS
) -> Remedies:
    """Ranks changes by the jobs that they place. Each is tried on all its proposers at once, in waking order."""
    fleet, blocked = ExplainedFleet(table, context, records), []
    proposers: dict[_Key, _Proposers] = {}
    in_waking_order = sorted(
        (view for view in views if not view.stored.hold), key=lambda view: waking_order(view.stored)
    )
    for diagnosis, efforts in _diagnose_all(in_waking_order, fleet):
        if diagnosis.plan.failures:
            blocked.append(diagnosis.view.stored.key)
        for key, effort in efforts.items():
            proposers.setdefault(key, _Proposers(effort)).diagnoses.append(diagnosis)

    found: list[tuple[Proposal, Remedy]] = []
    for key in sorted(proposers, key=lambda key: (-len(proposers[key].diagnoses), proposers[key].effort))[:MAX_TRIED]:
        diagnoses = proposers[key].diagnoses
        unplaced = sum(failure.unplaced for diagnosis in diagnoses for failure in diagnosis.plan.failures.values())
        sample = (
            diagnose(diagnosis.view, fleet) for diagnosis in diagnoses[:: math.ceil(len(diagnoses) / MAX_SAMPLED_JOBS)]
        )
        proposal = _merged(
            [each for diagnosis in sample for each in _proposals(diagnosis, unplaced) if each.key == key]
        )
        names = {diagnosis.view.stored.key for diagnosis in diagnoses}
        smaller = [
            each.fix for other, each in found if proposal.is_superset_of(other) and names.issubset(each.unblocks)
        ]
        bare = Proposal(proposal.where, key, proposal.effort, lambda names: [], proposal.parts)
        for verified in verified_fixes(proposal, smaller, diagnoses, fleet):
            found.append(
                (bare, Remedy(fix=verified.fix, unblocks=tuple(verified.unblocked), helps=tuple(verified.helped)))
            )
    found.sort(key=lambda pair: (-len(pair[1].unblocks), -len(pair[1].helps), pair[0].effort))
    harmless = [remedy for _, remedy in found if not remedy.fix.harms]
    harmful = [remedy for _, remedy in found if remedy.fix.harms]
    return Remedies(blocked=tuple(blocked), remedies=(*harmless[:MAX_REMEDIES], *harmful[:MAX_REMEDIES]))


def _diagnose_all(views: Iterable[JobView], fleet: ExplainedFleet) -> Iterator[tuple[Diagnosis, dict[_Key, float]]]:
    """Each job, with the effort of each change that it proposes.

    Of jobs that ask the same, only the first few are examined: an edit to a later one could not make the list.
    """
    earlier: dict[Hashable, list[tuple[Plan, dict[_Key, float]]]] = {}
    for view in views:
        alike = earlier.setdefault(_requirements_key(view), [])
        if len(alike) >= MAX_REMEDIES:
            plan, efforts = alike[0]
            yield Diagnosis(view, plan, []), efforts
            continue
        diagnosis = diagnose(view, fleet)
        proposals = _proposals(diagnosis, 1)
        alike.append((diagnosis.plan, {each.key: each.effort for each in proposals if each.where != "job"}))
        yield diagnosis._replace(matrices=[]), {each.key: each.effort for each in proposals}


def _requirements_key(view: JobView) -> Hashable:
    """Equal for jobs that have nothing placed and ask the same of the fleet."""
    job = view.stored.job
    if view.allocations or view.stored.stop or job.is_parent:
        return view.stored.key
    groups = (
        (
            (group.name, group.count, demand_of(group)),
            (*conditions_of(job, group), *distinct_rules(job, group)),
            tuple(bool(constraint.implied_by) for constraint in constraints_of(job, group)),
        )
        for group in job.groups
    )
    return job.type, job.priority, *groups


def _proposals(diagnosis: Diagnosis, most_nodes: int) -> list[Proposal]:
    return [proposal for matrix in diagnosis.matrices for proposal in proposals_for(matrix, most_nodes)]


def _merged(proposals: Sequence[Proposal]) -> Proposal:
    """The same change, on every job's best node before any job's second."""
    node_changes: dict[str, Change] = {}
    for item in filter(
        None, chain.from_iterable(zip_longest(*(proposal.node_changes.items() for proposal in proposals)))
    ):
        if len(node_changes) < MAX_NODES:
            node_changes.setdefault(*item)
    return replace(proposals[0], node_changes=node_changes)
