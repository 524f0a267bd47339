"""Chooses nodes for the groups of one job."""

import heapq
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from serai.model.allocation import Allocation, Claim
from serai.model.evaluation import Failure
from serai.model.job import Job, TaskGroup
from serai.model.node import Node
from serai.scheduling.feasibility.checks import HAS_RUNNER, NodeCheck
from serai.scheduling.feasibility.demand import Demand, demand_of
from serai.scheduling.feasibility.distinct import DistinctTracker, distinct_rules
from serai.scheduling.feasibility.failure import OVER_LIMIT, failure_of
from serai.scheduling.feasibility.filters import filters_of, passing, scope_of
from serai.scheduling.feasibility.fit import claim_on, exclusive_shortage, resources_fit, sizes_on
from serai.scheduling.fleet.column import Rows
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import EvaluationContext
from serai.scheduling.ranking.candidates import PreemptionCandidates
from serai.scheduling.ranking.preemption import Cost, cost_of, may_preempt
from serai.scheduling.ranking.preferences import affinity_scores
from serai.scheduling.ranking.scores import Ranking
from serai.scheduling.settled import Placed

# Looking at a node's allocations costs a trip to the store, so preemption compares this many nodes at a time.
PREEMPTION_BATCH = 256


class NodePreference(NamedTuple):
    """Where one copy would rather go, and rather not. Only `required` can keep it from being placed."""

    preferred: str = ""
    avoided: frozenset[str] = frozenset()
    allocation_index: int | None = None
    """Which `per_alloc` volume it needs. Left out, it is the number of copies that there already are."""
    required: tuple[NodeCheck, ...] = ()
    """Checks that are put for this copy alone."""


class NodeChoice(NamedTuple):
    node: Node
    claim: Claim
    evicted: tuple[Allocation, ...] = ()


class PlacementResult(NamedTuple):
    choices: list[NodeChoice]
    failure: Failure | None


class _PlacementRequest(NamedTuple):
    """One request for copies of a group."""

    group: TaskGroup
    filters: list[NodeCheck]
    demand: Demand
    trackers: list[DistinctTracker]
    copies: Counter[int]
    claim: Claim | None
    """The claim of every copy, where it does not depend on the node."""
    choices: list[NodeChoice]


class Placer:
    """Chooses nodes for one job's copies.

    It books what it places, and frees what it evicts, in the table. `live` allocations are already counted there.
    """

    def __init__(self, job: Job, table: NodeTable, context: EvaluationContext, live: Iterable[Placed] = ()) -> None:
        self._job, self._table, self._context = job, table, context
        self._copies: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._evictable = PreemptionCandidates(job, table, context)
        node_ids = defaultdict(list)
        for each in live:
            node_ids[each.group].append(each.node_id)
        for group, some in node_ids.items():
            self._copies[group].update(table.rows_of(some))

    def release(self, allocations: Iterable[Allocation]) -> None:
        """Gives back the claims of allocations of the job that are stopping."""
        allocations = list(allocations)
        self._table.release(allocations)
        self._count(allocations, -1)

    def take(self, allocations: Iterable[Allocation]) -> None:
        """Undo `release`."""
        allocations = list(allocations)
        self._table.take(allocations)
        self._count(allocations, 1)

    def can_fit(self, group: TaskGroup, node_id: str) -> bool:
        """Whether the node takes new allocations and has room for a copy, if need be by preempting."""
        row = self._table.row_of(node_id)
        if row is None or not self._table.available[row]:
            return False
        if may_preempt(self._job, self._context.config):
            self._evictable.load([row])
        return self._evictable.victims(demand_of(group), row) is not None

    def trackers(self, group: TaskGroup) -> list[DistinctTracker]:
        rules = distinct_rules(self._job, group)
        all_groups = sum(self._copies.values(), Counter[int]()) if any(rule.whole_job for rule in rules) else {}
        return [
            DistinctTracker(rule, self._table, all_groups if rule.whole_job else self._copies[group.name])
            for rule in rules
        ]

    def place(
        self, group: TaskGroup, count: int, preferences: Sequence[NodePreference] = (), needs_runner: bool = False
    ) -> PlacementResult:
        """Places copies, the i-th by `preferences[i]`. The choices are for the first ones, the failure for the rest."""
        if not (group.volumes and (_is_per_alloc(group) or any(each.required for each in preferences))):
            return self._place(self._request(group, needs_runner=needs_runner), count, preferences, count)
        choices: list[NodeChoice] = []
        for number in range(count):
            preference = preferences[number] if number < len(preferences) else NodePreference()
            index = (
                self._copies[group.name].total() if preference.allocation_index is None else preference.allocation_index
            )
            request = self._request(group, index, needs_runner=needs_runner)
            request.filters.extend(preference.required)
            placed = self._place(request, 1, [preference], count - number)
            if placed.failure:
                return PlacementResult(choices, placed.failure)
            choices += placed.choices
        return PlacementResult(choices, None)

    def place_all_or_none(self, group: TaskGroup, count: int) -> list[NodeChoice]:
        """Places every copy or books nothing. It never preempts, and uses only nodes with a runner if any has one."""
        request = self._request(group, needs_runner=self._table.has_runners())
        if len(rows := self._feasible_rows(request)):
            self._place_by_score(request, rows, count, ())
        if len(request.choices) == count:
            return request.choices
        for choice in request.choices:
            self._table.release_claim(choice.node.id, choice.claim)
            self._count_one(group.name, choice.node.id, -1)
        return []

    def place_on_each(self, group: TaskGroup, skip: Collection[str] = (), most: int = sys.maxsize) -> PlacementResult:
        """One copy on every node that suits, but for those in `skip`, up to `most` copies.

        It fails if one of the nodes lacks room or is past that number, or if none suits.
        """
        table, request = self._table, self._request(group)
        demand, trackers, choices = request.demand, request.trackers, request.choices
        uncovered = np.ones(len(table.present), np.bool_)
        uncovered[[row for row in map(table.row_of, skip) if row is not None]] = False
        rows = self._feasible_rows(request)
        rows = np.concatenate(self._runners_first(rows[uncovered[rows]]))
        fits = resources_fit(demand, table, rows)
        full, over_limit = [], 0

        def place_on(row: int, victims: tuple[Allocation, ...] = ()) -> None:
            nonlocal over_limit
            if len(choices) < most:
                self._choose(request, row, victims)
                uncovered[row] = False
            else:
                over_limit += 1

        for row, fit in zip(rows.tolist(), fits.tolist(), strict=True):
            if not fit or (demand.exclusive and exclusive_shortage(demand, table.at(row), table.held[row])):
                full.append(row)
            elif not trackers or all(tracker.allows(row) for tracker in trackers):
                place_on(row)
        if full and not over_limit and may_preempt(self._job, self._context.config):
            self._evictable.load(self._large_enough(demand, np.array(full, np.intp)).tolist())
            for row in full:
                allowed = all(tracker.allows(row) for tracker in trackers)
                if allowed and (victims := self._evictable.victims(demand, row)) is not None:
                    place_on(row, victims)
        left = rows[uncovered[rows]].tolist()
        unplaced = sum(all(tracker.allows(row) for tracker in trackers) for row in left)
        if not unplaced and (choices or request.copies or skip):
            return PlacementResult(choices, None)
        failure = failure_of(self._job, table, request.filters, trackers, demand, unplaced or 1, uncovered)
        if over_limit:
            failure = failure.changed(constraint_filtered=failure.constraint_filtered | {OVER_LIMIT: over_limit})
        return PlacementResult(choices, failure)

    def _count(self, allocations: Iterable[Allocation], step: int) -> None:
        for allocation in allocations:
            self._count_one(allocation.group, allocation.node_id, step)

    def _count_one(self, group: str, node_id: str, step: int) -> None:
        row = self._table.row_of(node_id)
        if row is not None:
            copies = self._copies[group]
            copies[row] += step
            if copies[row] <= 0:
                del copies[row]

    def _request(self, group: TaskGroup, index: int | None = None, *, needs_runner: bool = False) -> _PlacementRequest:
        demand = demand_of(group, index)
        claim = None
        if not demand.exclusive:
            claim = Claim(cpu_mhz=demand.cpu_mhz, memory_mb=demand.memory_mb, disk_mb=demand.disk_mb)
        filters = filters_of(self._job, group, index) + [HAS_RUNNER] * needs_runner
        return _PlacementRequest(group, filters, demand, self.trackers(group), self._copies[group.name], claim, [])

    def _feasible_rows(self, request: _PlacementRequest) -> Rows:
        return passing(self._table, (*scope_of(self._job), *request.filters), self._table.available).nonzero()[0]

    def _runners_first(self, rows: Rows) -> tuple[Rows, ...]:
        """The nodes with a runner, then those without."""
        if not self._table.has_runners():
            return (rows,)
        with_runner = self._table.with_runner[rows]
        return rows[with_runner], rows[~with_runner]

    def _place(
        self, request: _PlacementRequest, count: int, preferences: Sequence[NodePreference], outstanding: int
    ) -> PlacementResult:
        choices = request.choices
        for rows in self._runners_first(self._feasible_rows(request)):
            if len(rows) and len(choices) < count:
                self._place_by_score(request, rows, count, preferences)
                if len(choices) < count and may_preempt(self._job, self._context.config):
                    self._preempt(request, rows, count)
        if len(choices) >= count:
            return PlacementResult(choices, None)
        unplaced = outstanding - len(choices)
        return PlacementResult(
            choices, failure_of(self._job, self._table, request.filters, request.trackers, request.demand, unplaced)
        )

    def _place_by_score(
        self, request: _PlacementRequest, rows: Rows, count: int, preferences: Sequence[NodePreference]
    ) -> None:
        job, table, random = self._job, self._table, self._context.random
        demand, choices, exclusive = request.demand, request.choices, request.demand.exclusive
        # Ties fall at random. For one copy it is cheaper to draw among the best than to shuffle every node.
        shuffled = count > 1 or any(preference.avoided for preference in preferences)
        if shuffled:
            np.random.default_rng(random.getrandbits(64)).shuffle(rows)
        algorithm = self._context.config.algorithm_for(job.node_pool)
        ranking = Ranking(job, request.group, demand, table, rows, request.copies, request.trackers, algorithm)
        while (number := len(choices)) < count:
            if number < len(preferences) and ((preference := preferences[number]).preferred or preference.avoided):
                avoided = [row for row in map(table.row_of, preference.avoided) if row is not None]
                position = ranking.best_preferring(table.row_of(preference.preferred), avoided)
            else:
                position = ranking.best() if shuffled else ranking.any_best(random)
            if position is None:
                return
            row = ranking.row(position)
            # What is given out by name is looked at only on the node that wins, since it is seldom what is missing.
            if exclusive and exclusive_shortage(demand, table.at(row), table.held[row]):
                ranking.drop(position)
                shuffled = True
                continue
            self._choose(request, row)
            if number + 1 < count:
                ranking.rescore(position)

    def _choose(self, request: _PlacementRequest, row: int, victims: tuple[Allocation, ...] = ()) -> None:
        table = self._table
        node = table.at(row)
        if victims:
            self._evictable.evict(row, victims)
        claim = request.claim or claim_on(request.demand, node, table.held[row], self._context.random)
        table.add_claim(row, claim)
        request.copies[row] += 1
        for tracker in request.trackers:
            tracker.add(row)
        request.choices.append(NodeChoice(node, claim, victims))

    def _preempt(self, request: _PlacementRequest, rows: Rows, count: int) -> None:
        table, demand = self._table, request.demand
        rows = self._large_enough(demand, rows)
        for tracker in request.trackers:
            rows = rows[tracker.allowing(rows)]
        usable = table.usable[:, rows]
        lacking = np.maximum(table.used[:, rows] + sizes_on(demand, table, rows) - usable, 0) / np.maximum(usable, 1)
        rows = rows[lacking.sum(axis=0).argsort(kind="stable")]
        affinity = dict(
            zip(rows.tolist(), affinity_scores(self._job, request.group, table, rows).tolist(), strict=True)
        )
        waiting = rows.tolist()
        options: list[tuple[Cost, int, float, int, tuple[Allocation, ...]]] = []

        def add_option(row: int) -> None:
            if (victims := self._evictable.victims(demand, row)) is not None:
                heapq.heappush(options, (cost_of(victims), request.copies[row], -affinity[row], row, victims))

        while (wanted := count - len(request.choices)) > 0 and (options or waiting):
            if waiting and len(options) < wanted:
                batch, waiting = waiting[:PREEMPTION_BATCH], waiting[PREEMPTION_BATCH:]
                self._evictable.load(batch)
                for row in batch:
                    add_option(row)
                continue
            *_, row, victims = heapq.heappop(options)
            if all(tracker.allows(row) for tracker in request.trackers):
                self._choose(request, row, victims)
                add_option(row)

    def _large_enough(self, demand: Demand, rows: Rows) -> Rows:
        large: Rows = rows[(sizes_on(demand, self._table, rows) <= self._table.usable[:, rows]).all(axis=0)]
        return large


def _is_per_alloc(group: TaskGroup) -> bool:
    return any(volume.per_alloc for volume in group.volumes)
