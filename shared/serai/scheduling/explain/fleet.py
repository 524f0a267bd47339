"""The cluster that is being explained, and copies of it to try changes on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from random import Random

from serai.model.allocation import Allocation
from serai.model.job import Job
from serai.model.node import Node
from serai.scheduling.checks import Check
from serai.scheduling.evaluate import evaluate
from serai.scheduling.explain.spelling import corrected, known_keys
from serai.scheduling.plan import Context, JobView, Plan
from serai.scheduling.table import NodeTable


class Fleet:
    """Never changed. It remembers what it has asked the store."""

    def __init__(self, table: NodeTable, context: Context) -> None:
        self.table, self.context = table, context
        self._occupants: dict[str, list[Allocation]] = {}
        self._corrections: dict[Check, tuple[str, str] | None] = {}

    @cached_property
    def nodes(self) -> list[Node]:
        return self.table.nodes()

    @cached_property
    def keys(self) -> set[str]:
        return known_keys(self.nodes)

    def correction(self, check: Check) -> tuple[str, str] | None:
        if check not in self._corrections:
            self._corrections[check] = corrected(check, self.nodes, self.keys)
        return self._corrections[check]

    def occupants(self, node_ids: Sequence[str]) -> list[Allocation]:
        unseen = [node_id for node_id in node_ids if node_id not in self._occupants and self.table.get(node_id)]
        self._occupants.update({node_id: [] for node_id in unseen})
        for allocation in self.context.occupants(unseen) if unseen else ():
            self._occupants[allocation.node_id].append(allocation)
        return [allocation for node_id in node_ids for allocation in self._occupants.get(node_id, ())]


class Trial:
    """A what-if: change its table, its config or a job, then run the scheduler."""

    def __init__(self, fleet: Fleet) -> None:
        self.table, self.config = fleet.table.fork(), fleet.context.config
        self.jobs: dict[str, Job] = {}
        """Edited jobs, by key."""
        self._fleet = fleet
        self._stopped: set[str] = set()

    def occupants(self, node_ids: Sequence[str]) -> list[Allocation]:
        return [allocation for allocation in self._fleet.occupants(node_ids) if allocation.id not in self._stopped]

    def stop(self, allocations: Sequence[Allocation]) -> None:
        self.table.release(allocation for allocation in allocations if allocation.id not in self._stopped)
        self._stopped.update(allocation.id for allocation in allocations)

    def run(self, view: JobView) -> Plan:
        if edited := self.jobs.get(view.stored.key):
            # Under the same version its allocations stay as they are, so the trial counts on none of their room.
            paced_alike = [each.update for each in edited.groups] == [each.update for each in view.stored.job.groups]
            deployment = view.deployment if paced_alike else None
            view = replace(view, stored=view.stored.changed(job=edited), deployment=deployment)
        # Ties fall the same way in every trial, so that only the change makes a difference.
        context = replace(self._fleet.context, config=self.config, random=Random(0), occupants=self.occupants)
        plan = evaluate(view, self.table, context)
        self._stopped.update(allocation.id for allocation in plan.evictions)
        return plan
