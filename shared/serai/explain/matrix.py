"""Puts every condition of a group to every node, each by itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from serai.constraints.operators import DISTINCT
from serai.explain.advice import effort_of
from serai.explain.faults import machine_fault
from serai.explain.fleet import ExplainedFleet
from serai.explain.wording import RESOURCE_NAMES, UNITS
from serai.model.allocation import Allocation
from serai.model.job import Constraint, Job, TaskGroup
from serai.model.node import Node
from serai.model.record import job_key
from serai.model.wording import counted
from serai.scheduling.feasibility.checks import NodeCheck
from serai.scheduling.feasibility.demand import WantedPort, WantedVolume, demand_of
from serai.scheduling.feasibility.devices import device_checks, lacks_devices
from serai.scheduling.feasibility.distinct import DistinctTracker
from serai.scheduling.feasibility.filters import check_of, conditions_of
from serai.scheduling.feasibility.filters import passing as passing_nodes
from serai.scheduling.feasibility.fit import DIMENSIONS, free_cores, sizes_on
from serai.scheduling.feasibility.ports import collides, lacks_dynamic_ports
from serai.scheduling.feasibility.volumes import rival_tokens
from serai.scheduling.fleet.column import Mask, Rows
from serai.scheduling.fleet.table import NodeTable

Purpose = Literal["copy", "update", "canary", "older-version"]
"""What the allocations that found no node were to be."""


class UnplacedCopy(NamedTuple):
    """One of the allocations that found no node."""

    job: Job
    version: int
    group: TaskGroup
    allocation_index: int
    purpose: Purpose
    needs_runner: bool
    """It takes over from a copy that a runner ran."""
    claim_checks: Sequence[NodeCheck] = ()


@dataclass(frozen=True, eq=False)
class ConditionResult:
    """One condition, and the rows that pass it."""

    kind: str
    wanted: str
    passing: Mask
    effort: float
    """How far from fitting it leaves a node that fails it."""
    check: NodeCheck | None = None
    tracker: DistinctTracker | None = None
    port: WantedPort | None = None
    volume: WantedVolume | None = None
    implied_by: str = ""
    correction: tuple[str, str] | None = None
    """What is probably misspelt, and what was meant."""

    @property
    def is_resource(self) -> bool:
        return self.kind in ("port", "cores", "writer", "devices", *DIMENSIONS)


def constraints_of(job: Job, group: TaskGroup) -> Iterator[Constraint]:
    return chain(job.constraints, group.constraints, *(task.constraints for task in group.tasks))


def _runner_state(node: Node) -> tuple[bool, bool]:
    return node.runner_trouble is not None, node.detached


class ConditionMatrix:
    """Every condition of a group against every node. `table` is the fleet once all that can be placed has been."""

    def __init__(
        self,
        request: UnplacedCopy,
        table: NodeTable,
        trackers: Sequence[DistinctTracker],
        fleet: ExplainedFleet,
        considered: Mask,
        live: Sequence[Allocation],
    ) -> None:
        self.job, self.version, self.group, index, self.purpose, self.needs_runner, claimed = request
        self.table, self.fleet, self.demand = table, fleet, demand_of(self.group, index)
        self.considered = considered
        """Every node but those that have all they can of a system job or of an update."""
        self.live = live
        """The job's allocations that `table` counts."""
        self.sizes = sizes_on(self.demand, table, np.arange(len(table.present)))
        self.free = table.usable - table.used
        pool, datacenters, *filters = map(self._result_of, [*conditions_of(self.job, self.group, index), *claimed])
        self.scope = self.narrow(self.narrow(considered, pool), datacenters)
        limits = [
            ConditionResult("distinct", str(q.rule), q.allowing(np.arange(len(considered))), 6, tracker=q)
            for q in trackers
        ]
        self.conditions = [pool, datacenters, *self._availability(), *filters, *limits, *self._resource_conditions()]

    @staticmethod
    def narrow(rows: Mask, condition: ConditionResult) -> Mask:
        """Those of `rows` that pass or, so that the other conditions still have nodes to judge, all if none does."""
        return rows & condition.passing if (rows & condition.passing).any() else rows

    @cached_property
    def suitable(self) -> Mask:
        """The nodes that come closest to meeting everything but room."""
        return reduce(self.narrow, (condition for condition in self.conditions if condition.check), self.scope)

    @cached_property
    def eligible(self) -> Mask:
        """Those of the suitable nodes that are available and that no `distinct_*` rule has used up."""
        return reduce(
            self.narrow,
            (condition for condition in self.conditions if not condition.check and not condition.is_resource),
            self.suitable,
        )

    @cached_property
    def ranked(self) -> Rows:
        """The rows, nearest to fitting first; of equals, one with a runner, then the one with the most free memory."""
        distance = sum(
            (condition.effort * ~condition.passing for condition in self.conditions), np.zeros(len(self.considered))
        )
        distance += (np.clip(self.sizes - self.free, 0, self.sizes) / np.maximum(self.sizes, 1)).sum(axis=0) / 10
        rows = self.considered.nonzero()[0]
        return rows[np.lexsort((-self.free[1, rows], ~self.table.with_runner[rows], distance[rows]))]

    def failed_by(self, row: int) -> list[ConditionResult]:
        return [condition for condition in self.conditions if not condition.passing[row]]

    def other_jobs_on(self, node: Node) -> list[Allocation]:
        """The node's live allocations that belong to other jobs."""
        own = job_key(self.job.namespace, self.job.id)
        return [each for each in self.fleet.occupants([node.id]) if each.job_key != own]

    def passing_example(self, condition: ConditionResult) -> list[Node]:
        """One node that passes the condition, if there is any."""
        return [self.table.at(row) for row in condition.passing.nonzero()[0][:1].tolist()]

    def equivalent_rows(self) -> Iterator[Rows]:
        """Sets of rows that fail the very same conditions, and whose runners are in the same trouble; nearest first."""
        rows = self.ranked
        results = np.array(
            [*(condition.passing[rows] for condition in self.conditions), self.table.column(_runner_state).codes[rows]]
        )
        while len(rows):
            same = (results == results[:, :1]).all(axis=0)
            yield rows[same]
            rows, results = rows[~same], results[:, ~same]

    def _availability(self) -> Iterator[ConditionResult]:
        """The causes of a node's taking no work, apart, since each has a fix of its own."""
        table = self.table
        unavailable = [(row, table.at(row)) for row in (table.present & ~table.available).nonzero()[0].tolist()]

        def without(test: Callable[[Node], object]) -> Mask:
            passing = table.present.copy()
            passing[[row for row, node in unavailable if test(node)]] = False
            return passing

        ready = without(lambda node: node.status == "down" or node.drain or not node.eligible)
        yield ConditionResult("availability", "ready, eligible and not draining", ready, 0.5)
        runner_ok = without(lambda node: node.runner_trouble)
        if self.needs_runner:
            yield ConditionResult(
                "runner", "a runner that takes orders, as the copy before it had", runner_ok & table.with_runner, 0.5
            )
        elif (runner_ok != table.present).any():
            yield ConditionResult("runner", "no runner that is silent, lost or detached", runner_ok, 0.5)
        if ((no_fault := without(machine_fault)) != table.present).any():
            yield ConditionResult("fault", "no fault, such as a full disk", no_fault, 0.5)

    def _result_of(self, check: NodeCheck) -> ConditionResult:
        passing, implied_by = check.where(self.table) & self.table.present, self._implied_by(check)
        correction = None if implied_by or passing.any() else self.fleet.correction(check)
        effort = 0.1 if correction else effort_of(check)
        return ConditionResult(
            check.kind, check.wanted, passing, effort, check, implied_by=implied_by, correction=correction
        )

    def _implied_by(self, check: NodeCheck) -> str:
        if check.kind == "driver":
            tasks = [task for task in self.group.tasks if task.driver == check.terms[0]]
            injected = all(task.kind.startswith("connect-") and "native:" not in task.kind for task in tasks)
            return f'the connect block, for its task "{tasks[0].name}"' if tasks and injected else ""
        constraints = (c for c in constraints_of(self.job, self.group) if c.operator not in DISTINCT)
        return min((c.implied_by for c in constraints if check_of(c) is check), default="")

    def _resource_conditions(self) -> Iterator[ConditionResult]:
        table, demand = self.table, self.demand
        nodes = [(table.at(row), table.held[row]) for row in self.considered.nonzero()[0].tolist() if demand.exclusive]

        def mask(results: list[bool]) -> Mask:
            passing = self.considered.copy()
            passing[self.considered] = results
            return passing

        for port in demand.ports:
            if port.static and not port.shared:
                free = mask([not collides(port, node, held) for node, held in nodes])
                yield ConditionResult("port", f'port {port.static} ("{port.label}") free', free, 2, port=port)
        if any(not port.static for port in demand.ports):
            free = mask([not lacks_dynamic_ports(demand.ports, node, held) for node, held in nodes])
            yield ConditionResult("port", "free dynamic ports", free, 2)
        for volume in demand.volumes:
            free = mask([not rival_tokens(volume, held) for _, held in nodes])
            if (free != self.considered).any():
                wanted = f'host volume "{volume.name}" free of {"other writers" if volume.alone else "a single writer"}'
                yield ConditionResult("writer", wanted, free, 2, volume=volume)
        if demand.devices:
            # A node without the devices fails that check, and is not also short of free ones.
            checks = device_checks(self.group)
            without = ~passing_nodes(table, checks, table.present)
            free = mask([not lacks_devices(demand.devices, node, held) for node, held in nodes])
            yield ConditionResult("devices", f"{checks[-1].wanted} free", free | without, 2)
        if demand.cores:
            free = mask([len(free_cores(node, held)) >= demand.cores for node, held in nodes])
            yield ConditionResult("cores", counted(demand.cores, "free core"), free, 2)
        for number, name in enumerate(DIMENSIONS):
            wanted = f"{demand[number]:,} {UNITS[name]} of free {RESOURCE_NAMES[name]}"
            if name == "cpu" and demand.cores:
                wanted = f"{wanted} besides that of its cores" if demand.cpu_mhz else "the CPU of its cores free"
            yield ConditionResult(name, wanted, self.sizes[number] <= self.free[number], 1.5)
