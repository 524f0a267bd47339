"""Why an update finds no node, leaving out what the group's own copies take."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from serai.model.allocation import Allocation
from serai.model.evaluation import Failure
from serai.model.job import Job, TaskGroup
from serai.scheduling.feasibility.checks import HAS_RUNNER
from serai.scheduling.feasibility.demand import demand_of
from serai.scheduling.feasibility.distinct import DistinctRule, DistinctTracker, distinct_rules
from serai.scheduling.feasibility.failure import failure_of
from serai.scheduling.feasibility.filters import filters_of
from serai.scheduling.feasibility.fit import exclusive_shortage
from serai.scheduling.fleet.column import Mask
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.fleet.targets import reader
from serai.scheduling.reconcile.plan_builder import PlanBuilder

BESIDE_OLD_COPY = "room for a canary beside the old copy"


class FleetForUpdate(NamedTuple):
    """The fleet as a replacement finds it: each node as if the old copy nearest to it were the one to go."""

    leaving: list[Allocation]
    """One old copy on each node that has any."""
    table: NodeTable
    trackers: list[DistinctTracker]
    nodes: Mask
    """All but those that have their new copy, and whose ports, cores or `distinct_*` limits allow no second."""


def fleet_for_update(
    job: Job, group: TaskGroup, version: int, live: Sequence[Allocation], table: NodeTable
) -> FleetForUpdate:
    """The fleet as the group's replacements find it, on a copy of the table. `live` covers all the job's groups."""
    own = [each for each in live if each.group == group.name]
    leaving = {each.node_id: each for each in own if each.job_version != version}
    table = table.fork()
    table.release(leaving.values())
    rules = distinct_rules(job, group)
    trackers = [_tracker(rule, live if rule.whole_job else own, list(leaving.values()), table) for rule in rules]
    demand, nodes = demand_of(group), table.present.copy()
    for row in _rows([each for each in own if each.node_id not in leaving], table):
        if exclusive_shortage(demand, table.at(row), table.held[row]) or not all(
            tracker.allows(row) for tracker in trackers
        ):
            nodes[row] = False
    return FleetForUpdate(list(leaving.values()), table, trackers, nodes)


def failure_of_update(builder: PlanBuilder, group: TaskGroup, index: int, needs_runner: bool) -> Failure:
    """Why one copy of the current version finds no node, with the old copies' resources counted as free."""
    fleet = fleet_for_update(builder.job, group, builder.version, builder.live(), builder.table)
    filters = [
        *filters_of(builder.job, group, index),
        *[HAS_RUNNER] * needs_runner,
        *builder.claim_checks(group, index),
    ]
    return failure_of(builder.job, fleet.table, filters, fleet.trackers, demand_of(group, index), 1, fleet.nodes)


def failure_of_canary(
    builder: PlanBuilder, group: TaskGroup, index: int, needs_runner: bool, failure: Failure
) -> Failure:
    """The refusal, with the nodes that would take the canary in an old copy's place counted apart."""
    if not (demand_of(group).exclusive or distinct_rules(builder.job, group)):
        return failure
    causes = failure_of_update(builder, group, index, needs_runner)
    others = causes.nodes_evaluated - sum((*causes.constraint_filtered.values(), *causes.dimension_exhausted.values()))
    beside = {BESIDE_OLD_COPY: others} if others else {}
    return causes.changed(unplaced=failure.unplaced, dimension_exhausted=causes.dimension_exhausted | beside)


def _tracker(
    rule: DistinctRule, counted: Sequence[Allocation], leaving: list[Allocation], table: NodeTable
) -> DistinctTracker:
    """The rule's counts, less one leaving copy for each value, since copies are replaced one by one."""
    one_a_value = {reader(rule.target)(table.at(row)) if rule.target else row: row for row in _rows(leaving, table)}
    return DistinctTracker(rule, table, Counter(_rows(counted, table)) - Counter(one_a_value.values()))


def _rows(allocations: Sequence[Allocation], table: NodeTable) -> list[int]:
    return [row for each in allocations if (row := table.row_of(each.node_id)) is not None]
