"""Runs the scheduler on a job as things are, and again with a proposed change."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from serai.model.explanation import Fix
from serai.scheduling.explain.fleet import Fleet, Trial
from serai.scheduling.explain.proposals import Proposal
from serai.scheduling.explain.survey import Survey
from serai.scheduling.filters import conditions_of, passing
from serai.scheduling.placer import Placer
from serai.scheduling.plan import JobView, Plan


class Case(NamedTuple):
    """A job, and what the scheduler makes of it with nothing changed."""

    view: JobView
    plan: Plan
    surveys: list[Survey]
    """One for each group that fails."""


class Proof(NamedTuple):
    fix: Fix
    unblocked: list[str]
    helped: list[str]


def examine(view: JobView, fleet: Fleet) -> Case:
    trial, job = Trial(fleet), view.stored.job
    plan, table = trial.run(view), trial.table
    after = {allocation.id: allocation for allocation in (*view.allocations, *plan.updates, *plan.placements)}
    live = [allocation for allocation in after.values() if allocation.live]
    placer, surveys = Placer(job, table, fleet.context, live), []
    for group in job.groups:
        if group.name in plan.failures:
            own = [allocation for allocation in live if allocation.group == group.name]
            asked = table.present.copy()
            if job.is_system:
                done = [a for a in after.values() if a.group == group.name and a.client_status == "complete"]
                rows = (table.row_of(a.node_id) for a in (*own, *(done if job.is_batch else ())))
                asked[[row for row in rows if row is not None]] = False
                # It waits for the very nodes that suit it but are full. No other node can stand in for those.
                if plan.failures[group.name].dimension_exhausted:
                    asked &= passing(table, conditions_of(job, group), table.available)
            index = min(set(range(len(own) + 1)) - {allocation.index for allocation in own})
            surveys.append(Survey(job, group, index, table, placer.quotas(group), fleet, asked))
    return Case(view, plan, surveys)


def prove(proposal: Proposal, cases: Sequence[Case], fleet: Fleet, group: str | None = None) -> Proof | None:
    """The change on as few nodes as do the most good; None if it places nothing. `cases` are run in their order."""
    names = list(proposal.moves)

    def counts(name: str) -> bool:
        return group is None or name == group

    @cache
    def attempt(number: int) -> Proof:
        trial = Trial(fleet)
        for change in (*proposal.once, *(proposal.moves[name] for name in names[:number])):
            change(trial)
        places = unplaced = evicts = 0
        unblocked: list[str] = []
        helped: list[str] = []
        for case in cases:
            plan = trial.run(case.view)
            more = Counter(allocation.group for allocation in plan.placements)
            more.subtract(allocation.group for allocation in case.plan.placements)
            # Room that is only taken from another group of the job is no gain.
            gain = sum(step for name, step in more.items() if counts(name) or step < 0)
            left = sum(failure.unplaced for name, failure in plan.failures.items() if counts(name))
            places, unplaced = places + max(gain, 0), unplaced + left
            evicts += max(len(plan.evictions) - len(case.plan.evictions), 0)
            if gain > 0:
                (helped if left else unblocked).append(case.view.stored.key)
        fix = Fix(
            where=proposal.where,
            steps=tuple(proposal.describe(names[:number])),
            nodes=() if proposal.where == "cluster" else tuple(names[:number]),
            places=places,
            unplaced=unplaced,
            evicts=evicts,
        )
        return Proof(fix, unblocked, helped)

    number = min(1, len(names))
    while attempt(number).fix.unplaced and number < len(names):
        number = min(2 * number, len(names))
    best = attempt(number).fix.places
    if not best:
        return None
    fewer = range(1, number)
    return attempt(min(number, 1 + bisect_left(fewer, best, key=lambda n: attempt(n).fix.places)))
