"""Runs the scheduler on a simulation until it has nothing more to do about the nodes that are lost or draining."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from serai.explain.simulation import Simulation
from serai.model.allocation import Allocation, AllocationState
from serai.rehearsal.outline import with_in_full
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import JobView, Plan

_STARTED = AllocationState(status="running", healthy=True)


@dataclass
class PlayedJob:
    """One job, before and after."""

    before: JobView
    after: JobView
    plan: Plan = field(default_factory=Plan)
    """The last one, whose failures are what still waits."""
    evicted_by: dict[str, str] = field(default_factory=dict)
    """By the ID of each evicted allocation, the key of the job that preempted it."""
    interrupted: bool = False
    """At some point one of its groups had only copies that were yet to start."""


def play_out(simulation: Simulation, job_keys: Iterable[str]) -> dict[str, PlayedJob]:
    """Evaluates these jobs, and any that they evict, in rounds. What a round places is healthy by the next."""
    return _Playout(simulation).run(job_keys)


def serves(allocation: Allocation, table: NodeTable) -> bool:
    """Whether it is live, and its node is not lost."""
    return allocation.live and (node := table.get(allocation.node_id)) is not None and not node.lost


class _Playout:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._table = simulation, simulation.table
        self._jobs: dict[str, PlayedJob] = {}
        self._due: dict[str, float] = {}
        """When each job is to be evaluated next."""
        self._draining = {node.id for node in self._table.unavailable() if node.drain}
        self._disturbed: defaultdict[str, list[Allocation]] = defaultdict(list)
        """By job, the allocations on the nodes that are draining or lost."""
        for each in simulation.fleet.occupants(
            [node.id for node in self._table.unavailable() if node.drain or node.lost]
        ):
            self._disturbed[each.job_key].append(each)

    def run(self, job_keys: Iterable[str]) -> dict[str, PlayedJob]:
        self._wake(job_keys)
        self._run_rounds()
        # A system job leaves a draining node after everything else has.
        self._wake([key for key, job in self._jobs.items() if job.after.stored.job.is_system and self._is_leaving(job)])
        self._run_rounds()
        return self._jobs

    def _wake(self, job_keys: Iterable[str]) -> None:
        for key, view in self._simulation.fleet.views(job_keys).items():
            if key not in self._jobs:
                view = with_in_full(view, self._disturbed[key])
                self._jobs[key] = PlayedJob(view, view)
            self._due[key] = self._simulation.now

    def _run_rounds(self) -> None:
        while self._due:
            now = self._simulation.now = min(self._due.values())
            keys = [key for key, time in self._due.items() if time == now]
            # The order in which a placement worker takes the jobs of one owner.
            for key in sorted(keys, key=lambda key: (-self._jobs[key].before.stored.job.priority, key)):
                del self._due[key]
                self._evaluate(key)

    def _evaluate(self, key: str) -> None:
        simulation, job = self._simulation, self._jobs[key]
        plan = job.plan = simulation.run(job.after)
        started = [each.changed(state=_STARTED) for each in plan.placements]
        job.after = job.after.after(replace(plan, placements=started))
        job.interrupted |= any(self._emptied_groups(job, plan))
        simulation.add_occupants(started)

        self._wake(each.job_key for each in plan.evictions)
        for victim in plan.evictions:
            if other := self._jobs.get(victim.job_key):
                as_it_was = [each for each in simulation.fleet.occupants([victim.node_id]) if each.id == victim.id]
                other.before = with_in_full(other.before, as_it_was)
                other.after = with_in_full(other.after, as_it_was).with_allocations([victim])
                other.evicted_by[victim.id] = key
        if any(self._frees_room(each) for each in (*plan.evictions, *plan.updates)):
            self._wake([name for name, other in self._jobs.items() if other.plan.failures and name != key])

        leaving = self._is_leaving(job)
        if leaving and started:
            self._due[key] = simulation.now
        elif plan.check_at is not None and (leaving or _awaits_stand_in(job)):
            self._due[key] = plan.check_at

    def _emptied_groups(self, job: PlayedJob, plan: Plan) -> Iterator[str]:
        new = {each.id for each in plan.placements}
        for group in {each.group for each in (*plan.updates, *plan.placements)}:
            if job.after.settled and job.after.settled.copies(group):
                continue
            others = (each for each in job.after.allocations if each.group == group and each.id not in new)
            had_one = any(each.group == group and each.live for each in job.before.allocations)
            if had_one and not any(serves(each, self._table) for each in others):
                yield group

    def _frees_room(self, allocation: Allocation) -> bool:
        node = self._table.get(allocation.node_id)
        return not allocation.live and node is not None and node.available

    def _is_leaving(self, job: PlayedJob) -> bool:
        draining = self._draining
        return bool(draining) and any(each.node_id in draining and each.live for each in job.after.allocations)


def _awaits_stand_in(job: PlayedJob) -> bool:
    """Whether a `disconnect` block may be putting off the replacement of one of its allocations."""
    return any(each.disconnected_at is not None and not each.next_id for each in job.after.allocations)
