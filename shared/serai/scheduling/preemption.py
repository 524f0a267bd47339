"""Which allocations to evict from a node to make room."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations
from math import comb

from serai.model.allocation import Allocation, Claim, Usage
from serai.model.job import Job
from serai.model.node import Node
from serai.model.scheduler_config import SchedulerConfig
from serai.scheduling.demand import Demand
from serai.scheduling.room import shortage, size_on, without

PRIORITY_GAP = 10

# The search for a smaller set of victims gives up on a node after this many sets.
MAX_SETS_TRIED = 500

Cost = tuple[int, int, int, float]


def may_preempt(job: Job, config: SchedulerConfig) -> bool:
    return job.type in config.preempting and job.priority > PRIORITY_GAP


def evictable(job: Job, allocation: Allocation) -> bool:
    foreign = allocation.job_id != job.id or allocation.namespace != job.namespace
    return foreign and allocation.priority <= job.priority - PRIORITY_GAP and allocation.live


def cost_of(victims: Sequence[Allocation]) -> Cost:
    """Lower is better: the most important victim, then how many there are, then their priorities, then their size."""
    priorities = [victim.priority for victim in victims]
    size = sum(victim.claim.cpu_mhz + victim.claim.memory_mb for victim in victims)
    return max(priorities, default=0), len(victims), sum(priorities), size


def victims_on(
    demand: Demand, node: Node, usage: Usage, candidates: Sequence[Allocation]
) -> tuple[Allocation, ...] | None:
    """The cheapest of `candidates` to evict so that the demand fits; None if even all of them would not do."""

    def enough(victims: Iterable[Allocation]) -> bool:
        return shortage(demand, node, reduce(without, (victim.claim for victim in victims), usage)) is None

    if enough(()):
        return ()
    for ceiling in sorted({candidate.priority for candidate in candidates}):
        allowed = [candidate for candidate in candidates if candidate.priority <= ceiling]
        if enough(allowed):
            break
    else:
        return None

    # Least important, then smallest, then youngest first: the young have the least work to lose.
    allowed.sort(key=lambda a: (a.priority, a.claim.cpu_mhz + a.claim.memory_mb, -a.created_at, a.id))
    best = _greedy(demand, node, usage, allowed)
    for victim in reversed(best.copy()):
        if enough(rest := [other for other in best if other is not victim]):
            best = rest
    budget = max(MAX_SETS_TRIED, len(allowed))
    for number in range(1, len(best) + 1):
        choices = _without_surplus_twins(allowed, number)
        budget -= comb(len(choices), number)
        if budget < 0:
            break
        if found := min(filter(enough, combinations(choices, number)), key=cost_of, default=None):
            return found
    return tuple(best)


def _without_surplus_twins(allocations: Sequence[Allocation], keep: int) -> list[Allocation]:
    """A set of `keep` victims has no use for more than that many that are alike."""
    alike: dict[tuple[int, Claim], list[Allocation]] = {}
    for allocation in allocations:
        alike.setdefault((allocation.priority, allocation.claim), []).append(allocation)
    return [allocation for twins in alike.values() for allocation in twins[:keep]]


def _greedy(demand: Demand, node: Node, usage: Usage, allowed: Sequence[Allocation]) -> list[Allocation]:
    """Keep taking whichever frees the largest share of what is still missing."""
    left, taken = list(allowed), []
    spare = [usable - size for usable, size in zip(node.usable, size_on(demand, node), strict=True)]
    while shortage(demand, node, usage):
        missing = [used - room for used, room in zip(usage[:3], spare, strict=True)]
        gains = [_gain(candidate.claim, missing) for candidate in left]
        taken.append(left.pop(gains.index(max(gains))))
        usage = without(usage, taken[-1].claim)
    return taken


def _gain(claim: Claim, missing: Sequence[int]) -> tuple[float, bool]:
    sizes = claim.cpu_mhz, claim.memory_mb, claim.disk_mb
    share = sum(min(size / gap, 1) for size, gap in zip(sizes, missing, strict=True) if gap > 0)
    return share, not share and bool(claim.ports or claim.cores)
