"""The changes that would unblock the most jobs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

from serai.model.explanation import Remedies, Remedy
from serai.scheduling.explain.fleet import Fleet
from serai.scheduling.explain.proof import Case, examine, prove
from serai.scheduling.explain.proposals import MAX_NODES, Change, Proposal, proposals_for
from serai.scheduling.plan import Context, JobView
from serai.scheduling.table import NodeTable

MAX_REMEDIES = 10
MAX_TRIED = 24

# A proposal keeps a copy of the table alive, so of the jobs that propose one change, only this many name its nodes.
MAX_SPEAKERS = 16


@dataclass
class _Backing:
    effort: float
    cases: list[Case] = field(default_factory=list)


def remedies(views: Iterable[JobView], table: NodeTable, context: Context) -> Remedies:
    """Each change is tried on all the jobs that proposed it at once, in the order in which they would be woken."""
    fleet, blocked = Fleet(table, context), []
    backings: dict[tuple[str, ...], _Backing] = {}
    for view in sorted(views, key=lambda view: (-view.stored.job.priority, view.stored.submitted_at, view.stored.key)):
        case = examine(view, fleet)
        if case.surveys:
            blocked.append(view.stored.key)
        for key, proposal in {proposal.key: proposal for proposal in _proposals(case, 1)}.items():
            backings.setdefault(key, _Backing(proposal.effort)).cases.append(case._replace(surveys=[]))

    found: list[tuple[Proposal, Remedy]] = []
    for key in sorted(backings, key=lambda key: (-len(backings[key].cases), backings[key].effort))[:MAX_TRIED]:
        cases = backings[key].cases
        unplaced = sum(failure.unplaced for case in cases for failure in case.plan.failures.values())
        speakers = (examine(case.view, fleet) for case in cases[:: math.ceil(len(cases) / MAX_SPEAKERS)])
        proposal = _merged([each for case in speakers for each in _proposals(case, unplaced) if each.key == key])
        names = {case.view.stored.key for case in cases}
        if any(proposal.overdoes(other) and names.issubset(remedy.unblocks) for other, remedy in found):
            continue
        if proof := prove(proposal, cases, fleet):
            remedy = Remedy(fix=proof.fix, unblocks=tuple(proof.unblocked), helps=tuple(proof.helped))
            found.append((replace(proposal, once=(), moves={}), remedy))
    found.sort(key=lambda pair: (-len(pair[1].unblocks), -len(pair[1].helps), pair[0].effort))
    return Remedies(blocked=tuple(blocked), remedies=tuple(remedy for _, remedy in found[:MAX_REMEDIES]))


def _proposals(case: Case, most_nodes: int) -> list[Proposal]:
    return [proposal for survey in case.surveys for proposal in proposals_for(survey, most_nodes)]


def _merged(proposals: Sequence[Proposal]) -> Proposal:
    """The same change, on every job's best node before any job's second."""
    moves: dict[str, Change] = {}
    for move in filter(None, chain.from_iterable(zip_longest(*(proposal.moves.items() for proposal in proposals)))):
        if len(moves) < MAX_NODES:
            moves.setdefault(*move)
    return replace(proposals[0], moves=moves)
