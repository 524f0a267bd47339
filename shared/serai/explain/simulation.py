"""A copy of the cluster, on which a change is made and the scheduler is run."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from random import Random

from serai.explain.fleet import ExplainedFleet
from serai.model.allocation import Allocation
from serai.model.explanation import Harm
from serai.model.job import Job, TaskGroup
from serai.model.node import Node
from serai.scheduling.evaluate import evaluate
from serai.scheduling.plan import JobView, Plan
from serai.validation.limits import MAX_TOTAL_COUNT


class Simulation:
    """Change its nodes, its config or a job, then run the scheduler."""

    def __init__(self, fleet: ExplainedFleet) -> None:
        self.fleet, self.table, self.config = fleet, fleet.table.fork(), fleet.context.config
        self.jobs: dict[str, Job] = {}
        """Edited jobs, by key."""
        self.nodes: dict[str, Node] = {}
        """Changed and added nodes, by ID."""
        self.to_stop: list[Allocation] = []
        """Allocations of other jobs, which those jobs are to do without."""
        self.side_effects: list[Harm] = []
        """What the work on a machine does to its tasks, of which the scheduler knows nothing."""
        self.now = fleet.context.now
        """Move it on to reach a deadline."""
        self._stopped: set[str] = set()
        self._added: dict[str, list[Allocation]] = {}

    def set_node(self, node: Node) -> None:
        self.table.upsert(node)
        self.nodes[node.id] = node

    def occupants(self, node_ids: Sequence[str]) -> list[Allocation]:
        added = (each for node_id in node_ids for each in self._added.get(node_id, ()))
        return [each for each in (*self.fleet.occupants(node_ids), *added) if each.id not in self._stopped]

    def add_occupants(self, placed: Iterable[Allocation]) -> None:
        """Lets later plans evict what an earlier one placed."""
        for allocation in placed:
            self._added.setdefault(allocation.node_id, []).append(allocation)

    def stop_unreadable(self) -> list[Allocation]:
        """Stops, and returns, those in the way whose jobs cannot be read, and so cannot be run."""
        readable = self.fleet.views(each.job_key for each in self.to_stop)
        rest = [each for each in self.to_stop if each.job_key not in readable]
        self.table.release(rest)
        self._stopped.update(each.id for each in rest)
        return rest

    def run(self, view: JobView, updating: Collection[str] = ()) -> Plan:
        """One evaluation. If it begins to update any of the groups in `updating`, the rest of their update follows."""
        if edited := self.jobs.get(view.stored.key):
            # Under the same version its allocations stay as they are, so the trial counts on none of their room.
            deployment = view.deployment if same_update_blocks(edited, view.stored.job) else None
            view = replace(view, stored=view.stored.changed(job=edited), deployment=deployment)
        first = self._evaluate(view)
        if not any(each.group in updating for each in first.placements):
            return first
        job = view.stored.job
        groups = [_all_at_once(group) if group.name in updating else group for group in job.groups]
        unthrottled = view.stored.changed(job=job.model_copy(update={"groups": groups}))
        rest = self._evaluate(replace(view.after(first), stored=unthrottled))
        rest.placements[:0], rest.updates[:0], rest.evictions[:0] = first.placements, first.updates, first.evictions
        return rest

    def submit(self, view: JobView, job: Job, *, stop: bool = False) -> tuple[JobView, Plan]:
        """The view with the job as its next version, and the plan that rolls that version out to its end."""
        groups = [group.model_copy(update={"update": None}) for group in job.groups]
        old = view.stored
        new = old.changed(
            job=job.model_copy(update={"groups": groups}),
            version=old.version + 1,
            stop=stop,
            submitted_at=self.fleet.context.now,
        )
        view = replace(view.with_version(new), finished=False)
        return view, self._evaluate(view)

    def _evaluate(self, view: JobView) -> Plan:
        # Ties fall the same way in every trial, so that only the change makes a difference.
        context = replace(
            self.fleet.context, now=self.now, config=self.config, random=Random(0), occupants=self.occupants
        )
        plan = evaluate(view, self.table, context)
        self._stopped.update(each.id for each in (*plan.evictions, *plan.updates) if not each.live)
        return plan


def same_update_blocks(one: Job, other: Job) -> bool:
    return [group.update for group in one.groups] == [group.update for group in other.groups]


def _all_at_once(group: TaskGroup) -> TaskGroup:
    """A `max_parallel` of 0 would also take the group out of its deployment."""
    if group.update is None or not group.update.max_parallel:
        return group
    return group.model_copy(update={"update": group.update.model_copy(update={"max_parallel": 2 * MAX_TOTAL_COUNT})})
