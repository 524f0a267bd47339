"""Scores every candidate once, then keeps the scores current as copies are placed."""

from collections.abc import Collection, Mapping, Sequence
from math import inf
from random import Random
from typing import TypeVar

import numpy as np

from serai.model.job import Job, TaskGroup
from serai.model.scheduler_config import Algorithm
from serai.scheduling.feasibility.demand import Demand
from serai.scheduling.feasibility.devices import device_score
from serai.scheduling.feasibility.distinct import DistinctTracker
from serai.scheduling.feasibility.fit import sizes_on
from serai.scheduling.fleet.column import Rows
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.ranking.preferences import Scores, affinity_scores, spread_scorers

Number = TypeVar("Number", float, Scores)


def _packing_score(emptiness: Number, algorithm: Algorithm) -> Number:
    """From 0 to 1. `emptiness` is 10 to the free share of CPU plus 10 to the free share of memory: from 2 to 20."""
    return (20 - emptiness) / 18 if algorithm == "binpack" else (emptiness - 2) / 18


def _with_anti_affinity(fit: Number, copies: Number, count: int) -> Number:
    """Anti-affinity, for a node that already has copies. It matters most to a small group, which has most to lose."""
    return fit / 2 - (copies + 1) / count


def score_in_place(job: Job, group: TaskGroup, table: NodeTable, node_id: str, algorithm: Algorithm) -> float:
    """The fit and the affinities of a node that already holds the copy."""
    row = table.row_of(node_id)
    if row is None:
        return -inf
    usable = table.usable[:2, row]
    emptiness = float((10 ** (np.maximum(usable - table.used[:2, row], 0) / np.maximum(usable, 1))).sum())
    return _packing_score(emptiness, algorithm) + affinity_scores(job, group, table, np.array([row], np.intp)).item(0)


class Ranking:
    """A node's score is its fit, lowered by anti-affinity, plus its affinity, device and spread scores.

    `copies` counts the group's allocations by row. The caller keeps it, the quotas and the table current.
    """

    def __init__(
        self,
        job: Job,
        group: TaskGroup,
        demand: Demand,
        table: NodeTable,
        rows: Rows,
        copies: Mapping[int, int],
        trackers: Sequence[DistinctTracker],
        algorithm: Algorithm,
    ) -> None:
        self._table, self._rows, self._demand, self._copies = table, rows, demand, copies
        self._algorithm, self._count = algorithm, max(group.count, 1)
        self._positions: Rows | None = None
        self._trackers = [(tracker, tracker.codes[rows]) for tracker in trackers]
        self._spreads = [(b, b.buckets[rows], dict[int, Rows]()) for b in spread_scorers(job, group, table, copies)]

        usable = table.usable.take(rows, axis=1)
        left = usable - table.used.take(rows, axis=1) - sizes_on(demand, table, rows)
        emptiness = np.exp(np.maximum(left[:2], 0) / np.maximum(usable[:2], 1) * np.log(10))
        self._fit_scores: Scores = _packing_score(emptiness[0] + emptiness[1], algorithm)
        if copies:
            by_row = np.zeros(len(table.present))
            by_row[list(copies)] = list(copies.values())
            here = by_row.take(rows)
            shared = here.nonzero()[0]
            self._fit_scores[shared] = _with_anti_affinity(self._fit_scores[shared], here[shared], self._count)
        self._prefers_devices = any(block.affinities for block in demand.devices)
        if self._prefers_devices:
            # Kept with the fit, since both change with each copy that the node takes.
            self._fit_scores += [self._device_score(row) for row in rows.tolist()]
        self._scores = self._fit_scores + affinity_scores(job, group, table, rows)
        for scorer, _, _ in self._spreads:
            self._scores += scorer.scores(rows)
        self._scores[left.min(axis=0) < 0] = -inf
        for tracker in trackers:
            self._scores[~tracker.allowing(rows)] = -inf

    def row(self, position: int) -> int:
        return self._rows.item(position)

    def best(self) -> int | None:
        """The position of the best node with room; of equals, the first."""
        position = int(self._scores.argmax())
        return position if self._scores.item(position) > -inf else None

    def any_best(self, random: Random) -> int | None:
        """As `best`, but any of equals."""
        top = self._scores.max()
        equals = (self._scores == top).nonzero()[0]
        return equals.item(random.randrange(len(equals))) if top > -inf else None

    def best_preferring(self, preferred: int | None, avoided: Collection[int]) -> int | None:
        """The preferred row if it has room, else the best row that is not avoided, else the best."""
        if self._positions is None:
            self._positions = np.full(len(self._table.present), -1, np.intp)
            self._positions[self._rows] = np.arange(len(self._rows))
        position = -1 if preferred is None or preferred in avoided else self._positions.item(preferred)
        if position >= 0 and self._scores[position] > -inf:
            return position
        hidden = self._positions[list(avoided)]
        hidden = hidden[hidden >= 0]
        scores, self._scores[hidden] = self._scores[hidden], -inf
        elsewhere = self.best()
        self._scores[hidden] = scores
        return self.best() if elsewhere is None else elsewhere

    def drop(self, position: int) -> None:
        self._scores[position] = -inf

    def rescore(self, position: int) -> None:
        """Updates the scores after a copy was booked at that position."""
        row, scores = self._rows.item(position), self._scores
        fit = self._fit_score(row)
        scores[position] += fit - self._fit_scores.item(position)
        self._fit_scores[position] = fit
        for tracker, codes in self._trackers:
            if not tracker.rule.target:
                scores[position] = -inf
            elif not tracker.allows(row):
                scores[codes == codes[position]] = -inf
        for scorer, buckets, members in self._spreads:
            bucket = buckets.item(position)
            if bucket not in members:
                members[bucket] = (buckets == bucket).nonzero()[0]
            scores[members[bucket]] += scorer.add(bucket)

    def _fit_score(self, row: int) -> float:
        table, demand = self._table, self._demand
        cpu_mhz, memory_mb, disk_mb = table.usable[:, row].tolist()
        used_mhz, used_memory_mb, used_disk_mb = table.used[:, row].tolist()
        left_mhz = cpu_mhz - used_mhz - demand.cpu_mhz - demand.cores * table.core_mhz.item(row)
        left_mb = memory_mb - used_memory_mb - demand.memory_mb
        if left_mhz < 0 or left_mb < 0 or used_disk_mb + demand.disk_mb > disk_mb:
            return -inf
        emptiness: float = 10 ** (left_mhz / (cpu_mhz or 1)) + 10 ** (left_mb / (memory_mb or 1))
        fit = _with_anti_affinity(_packing_score(emptiness, self._algorithm), self._copies[row], self._count)
        return fit + self._device_score(row) if self._prefers_devices else fit

    def _device_score(self, row: int) -> float:
        return device_score(self._demand.devices, self._table.at(row), self._table.held[row])
