"""Reads from the plans of a trial which allocations its change harms."""

from collections.abc import Callable, Collection
from dataclasses import replace

from serai.explain.drift import unmet_conditions
from serai.explain.simulation import Simulation, same_update_blocks
from serai.model.allocation import Allocation
from serai.model.explanation import AllocationName, Effect, Harm
from serai.model.job import Job
from serai.scheduling.feasibility.checks import NodeCheck
from serai.scheduling.plan import JobView, Plan
from serai.scheduling.reconcile import reasons

_WORST_FIRST: tuple[Effect, ...] = ("stopped", "evicted", "restarted", "rerun", "drifted")


class HarmLog:
    """Collects what a change does to other allocations. Each counts once, under the worst effect on it."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._harmed: dict[str, tuple[Allocation, Effect, str]] = {}
        self.evaluated: dict[str, JobView] = {}
        """The jobs that were run, as their plans left them."""
        self.evicted: dict[str, list[Allocation]] = {}
        """By job: the evictions that it has not been run with yet."""

    def add(self, allocation: Allocation, effect: Effect, reason: str) -> None:
        earlier = self._harmed.get(allocation.id)
        if earlier is None or _WORST_FIRST.index(effect) < _WORST_FIRST.index(earlier[1]):
            self._harmed[allocation.id] = allocation, effect, reason

    def run(self, view: JobView, updating: Collection[str]) -> None:
        """Evaluates a job as it is. If that lets its own update go on, it gets what it asked for."""
        plan = self._simulation.run(view, updating)
        self._add_plan_harms(view, view, plan, "another copy has their place", lambda allocation: True)

    def submit(self, view: JobView, job: Job, why_stopped: str, *, stop: bool = False) -> Plan:
        """Rolls out a new version of a job."""
        current, deployment = view.stored, view.deployment
        halted = deployment and deployment.job_version == current.version and deployment.status in ("paused", "failed")
        update_continues = not halted and same_update_blocks(job, current.job)

        def due_for_update(allocation: Allocation) -> bool:
            return update_continues and allocation.job_version != current.version

        submitted, plan = self._simulation.submit(view, job, stop=stop)
        if not (stop or plan.kept):
            self._add_update_harms(submitted, plan, current.version, due_for_update)
        self._add_plan_harms(view, submitted, plan, why_stopped, due_for_update)
        return plan

    def harms(self) -> tuple[Harm, ...]:
        """The harms, grouped by effect, job and reason, the worst first."""
        alike: dict[tuple[Effect, str, str], list[AllocationName]] = {}
        for allocation, effect, reason in sorted(self._harmed.values(), key=lambda one: (one[0].group, one[0].index)):
            alike.setdefault((effect, allocation.job_key, reason), []).append(AllocationName.of(allocation))
        found = [
            Harm(effect=effect, job=job, reason=reason, allocations=tuple(names))
            for (effect, job, reason), names in alike.items()
        ]
        found += dict.fromkeys(self._simulation.side_effects)
        return tuple(sorted(found, key=lambda harm: (_WORST_FIRST.index(harm.effect), harm.job, harm.reason)))

    def _add_update_harms(
        self, view: JobView, plan: Plan, previous: int, due_for_update: Callable[[Allocation], bool]
    ) -> None:
        """What a new version, that of `view`, does to the copies that it cannot update in place."""
        job, version = view.stored.job, view.stored.version
        after = {each.id: each for each in plan.updates}
        as_new = replace(view, allocations=[each.changed(job_version=version) for each in view.allocations])
        unsuited = unmet_conditions(as_new, self._simulation.table.get)
        for each in view.allocations:
            now, group = after.get(each.id, each), job.group(each.group)
            if job.is_batch and each.job_version == previous and each.desired_status == "run" and not each.live:
                if each.state.status == "complete" and group and each.index < group.count:
                    self.add(each, "rerun", "a new version of a batch job runs all its work")
            elif each.live and now.job_version != version and not due_for_update(each):
                lack = next((text for key, text in unsuited.get(each.id, {}).items() if isinstance(key, NodeCheck)), "")
                if now.live and lack:
                    self.add(each, "drifted", f"the new version needs {lack}, and no node can take them yet")
                elif now.live:
                    self.add(each, "restarted", "the new version replaces them, once a node can take it")
                elif lack and now.desired_description == reasons.UPDATED:
                    self.add(each, "restarted", f"the new version needs {lack}, and moves them")

    def _add_plan_harms(
        self, before: JobView, view: JobView, plan: Plan, why_stopped: str, due_for_update: Callable[[Allocation], bool]
    ) -> None:
        simulation, key = self._simulation, view.stored.key
        after = self.evaluated[key] = view.after(plan)
        live = {each.id: each for each in before.allocations if each.live}
        stopped = [each for each in plan.updates if each.id in live and not each.live]
        anyway = _ended_anyway(before, simulation) if stopped or plan.evictions else set()
        for each in plan.evictions:
            if each.id not in anyway:
                self.add(each, "evicted", f'"{view.stored.job.id}" preempts them')
                self.evicted.setdefault(each.job_key, []).append(each)
        for each in stopped:
            node, reason = simulation.table.get(each.node_id), each.desired_description
            if each.id in anyway or (reason == reasons.MIGRATED and node and node.drain):
                continue
            if reason != reasons.UPDATED:
                unsuited = reason == reasons.NODE_UNSUITED
                self.add(each, "stopped", "their nodes no longer suit the job" if unsuited else why_stopped)
            elif not due_for_update(each):
                self.add(each, "restarted", "the new version replaces them")
        if simulation.nodes:
            for allocation_id, texts in newly_unmet(before, after, simulation).items():
                if allocation_id in live:
                    self.add(live[allocation_id], "drifted", f"they need {texts[0]}")


def newly_unmet(before: JobView, after: JobView, simulation: Simulation) -> dict[str, list[str]]:
    """By the ID of a live allocation, what its node lacks with the change, and did not lack without it."""
    earlier = unmet_conditions(before, simulation.fleet.table.get)
    return {
        allocation_id: texts
        for allocation_id, unmet in unmet_conditions(after, simulation.table.get).items()
        if (texts := [text for rule, text in unmet.items() if rule not in earlier.get(allocation_id, ())])
    }


def _ended_anyway(view: JobView, simulation: Simulation) -> set[str]:
    """The IDs of the allocations that the job's next plan ends without the change."""
    plan = Simulation(simulation.fleet).run(view)
    return {each.id for each in (*plan.updates, *plan.evictions) if not each.live}
