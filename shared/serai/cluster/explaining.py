"""Questions that the scheduler answers without changing anything: dry runs, why, and drift."""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from serai.cluster.base import LARGE_BYTES, query
from serai.cluster.troubles import MAX_CONCERNS, TroubleOperations
from serai.model.allocation import Allocation
from serai.model.explanation import Drift, Explanation, Remedies, Unreported
from serai.model.record import split_job_key
from serai.model.submission import Submission
from serai.security.rules import READ_JOBS, READ_NODES, in_some_namespace
from serai.security.visibility import visible_explanation, visible_occupant, visible_remedies
from serai.store.jobs import allocations, dependencies, jobs
from serai.store.nodes import nodes
from serai.store.redis.connection import Store

if TYPE_CHECKING:
    from serai.cluster.simulation import Simulator
    from serai.preview.dry_run import DryRun
    from serai.preview.what_if import WhatIf


class ExplainOperations(TroubleOperations):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._simulator = cache(lambda: _new_simulator(store))

    @query(in_some_namespace("plan-job"), cost="computes", max_bytes=LARGE_BYTES)
    def plan(self, submission: Submission, what_if: "WhatIf | None" = None) -> "DryRun":
        """What registering the job would do, on the fleet as `what_if` changes it."""
        self._require_on_job(submission.job_key, "plan-job")
        if what_if:
            READ_NODES.check(self.rights)
        result = self._simulator().plan(Submission(id="", action="register", **_job_of(submission)), what_if)
        return replace(result, evictions=[visible_occupant(self.rights, each) for each in result.evictions])

    @query(READ_JOBS, cost="computes")
    def why(self, job: str, shown_as: str = "", output: bool = True) -> Explanation:
        """Why the job waits or fails. `output` asks runners for the last lines of its failing tasks.

        If it does not exist, the error calls it `shown_as`, or else by its key.
        """
        self._require_on_job(job, "read-job")
        seen: list[Allocation] = []
        explanation = self._simulator().why(job, shown_as or job, self._fleet, seen)
        if explanation.status == "blocked" and not explanation.groups and (stored := jobs.get(self._store, job)):
            explanation = explanation.changed(
                summary=dependencies.describe_hold(self._store, stored) or explanation.summary
            )
        explanation = explanation.changed(chains=self._investigation(output).job(job).chains)
        return explanation if self.rights.management else visible_explanation(self.rights, explanation, seen)

    @query(READ_JOBS)
    def unknown_allocations(self, job: str) -> tuple[Unreported, ...]:
        """The job's allocations that no runner reports on, by node, with the cause."""
        from serai.explain.faults import unreported

        self._require_on_job(job, "read-job")
        unknown = [each for each in allocations.of_job(self._store, job) if each.unknown]
        return unreported(unknown, nodes.load(self._store, {each.node_id for each in unknown}).get)

    @query(READ_JOBS, cost="computes")
    def remedies(self, namespace: str) -> Remedies:
        """The changes that would unblock the most jobs, and the jobs that are in other trouble."""
        states = jobs.states(self._store, self._job_keys(namespace, "read-job"))
        blocked = [key for key in jobs.blocked(self._store) if key in states]
        # One that watches no node waits for other jobs, and no change to the fleet would help it.
        found = self._remedies([key for key in blocked if states[key].watches])
        return found.changed(
            blocked=(*found.blocked, *(key for key in blocked if not states[key].watches)),
            attention=self.attention(namespace, MAX_CONCERNS),
            kept=tuple(key for key, state in states.items() if state.kept),
            unknown=tuple(key for key, state in states.items() if any(g.unknown for g in state.summary.values())),
            waiting=tuple(
                key
                for key, state in states.items()
                if any(group.starting for group in state.summary.values()) and self._has_waiting_task(key)
            ),
        )

    @query(READ_JOBS, cost="computes")
    def drift(self, namespace: str) -> list[Drift]:
        """The live allocations whose node would no longer be chosen."""
        return self._drift(self._job_keys(namespace, "read-job"))

    def _has_waiting_task(self, job: str) -> bool:
        live = (each for each in allocations.of_job(self._store, job) if each.live)
        return any(task.needs and task.state == "pending" for each in live for task in each.state.tasks.values())

    def _remedies(self, blocked: list[str]) -> Remedies:
        seen: list[Allocation] = []
        found = self._simulator().remedies(blocked, self._fleet(), seen)
        return found if self.rights.management else visible_remedies(self.rights, found, seen)

    def _drift(self, job_keys: list[str]) -> list[Drift]:
        READ_NODES.check(self.rights)
        return self._simulator().drift(job_keys, self._nodes())


def _job_of(submission: Submission) -> dict[str, str]:
    namespace, job_id = split_job_key(submission.job_key)
    return {"namespace": namespace, "job_id": job_id, "job": submission.job}


def _new_simulator(store: Store) -> "Simulator":
    from serai.cluster.simulation import Simulator  # Every command imports this module, and few need NumPy.

    return Simulator(store)
