"""The changes that would unblock the most jobs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from serai.model.explanation import Remedies, Remedy
from serai.scheduling.explain.fleet import Fleet
from serai.scheduling.explain.proof import Case, examine, prove
from serai.scheduling.explain.proposals import MAX_NODES, Change, Proposal, proposals_for
from serai.scheduling.plan import Context, JobView
from serai.scheduling.table import NodeTable

MAX_REMEDIES = 10
MAX_TRIED = 30


def remedies(views: Iterable[JobView], table: NodeTable, context: Context) -> Remedies:
    """Each change is tried on all the jobs that proposed it at once, in the order in which they would be woken."""
    fleet, blocked = Fleet(table, context), []
    backers: dict[tuple[str, ...], list[tuple[Case, Proposal]]] = {}
    for view in sorted(views, key=lambda view: (-view.stored.job.priority, view.stored.submitted_at, view.stored.key)):
        case = examine(view, fleet)
        if case.surveys:
            blocked.append(view.stored.key)
        for survey in case.surveys:
            for proposal in proposals_for(survey, case.plan.failures[survey.group.name].unplaced):
                backers.setdefault(proposal.key, []).append((case, proposal))
        # A survey holds a copy of the table, and there may be thousands of jobs.
        if len(backers) > 10 * MAX_TRIED:
            backers = dict(_most_backed(backers)[: 5 * MAX_TRIED])

    found = []
    for _, backing in _most_backed(backers)[:MAX_TRIED]:
        cases = list({case.view.stored.key: case for case, _ in backing}.values())
        proposal = _merged([proposal for _, proposal in backing])
        if proof := prove(proposal, cases, fleet):
            remedy = Remedy(fix=proof.fix, unblocks=tuple(proof.unblocked), helps=tuple(proof.helped))
            found.append(((-len(proof.unblocked), -len(proof.helped), proposal.effort), remedy))
    found.sort(key=lambda pair: pair[0])
    return Remedies(blocked=tuple(blocked), remedies=tuple(remedy for _, remedy in found[:MAX_REMEDIES]))


def _most_backed(
    backers: dict[tuple[str, ...], list[tuple[Case, Proposal]]],
) -> list[tuple[tuple[str, ...], list[tuple[Case, Proposal]]]]:
    return sorted(backers.items(), key=lambda item: (-len({id(case) for case, _ in item[1]}), item[1][0][1].effort))


def _merged(proposals: Sequence[Proposal]) -> Proposal:
    """The same change, on every job's best node before any job's second."""
    moves: dict[str, Change] = {}
    for move in filter(None, chain.from_iterable(zip_longest(*(proposal.moves.items() for proposal in proposals)))):
        if len(moves) < MAX_NODES:
            moves.setdefault(*move)
    return replace(proposals[0], moves=moves)
