"""Runs the scheduler with a proposed change, to see what it would place."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from serai.model.explanation import Fix
from serai.scheduling.explain.case import Case
from serai.scheduling.explain.fleet import Fleet, Trial
from serai.scheduling.explain.proposals import Proposal


class Proof(NamedTuple):
    fix: Fix
    unblocked: list[str]
    helped: list[str]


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

    number = _fewest(lambda number: attempt(number).fix, len(names))
    return attempt(number) if attempt(number).fix.places else None


def _fewest(outcome: Callable[[int], Fix], most: int) -> int:
    """The least number of nodes, up to `most`, that places as much as any.

    Each outcome costs a run of the scheduler, so it guesses that every node does as much good as those before it.
    """
    low, high = 0, min(1, most)
    while (fix := outcome(high)).unplaced and high < most:
        guess = math.ceil(high * (fix.places + fix.unplaced) / fix.places) if fix.places else 2 * high
        low, high = high, min(max(guess, math.ceil(high * 1.25)), most)
    best = fix.places
    if not best:
        return high
    if low and outcome(low).places >= best:
        low, high = 0, low
    probe = high - 1
    while high - low > 1:
        low, high = (low, probe) if outcome(probe).places >= best else (probe, high)
        probe = (low + high) // 2
    return high
