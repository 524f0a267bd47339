"""The operations that explain and rehearse, on a copy of a running Nomad."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar

from serai.cluster.operations import ClusterOperations
from serai.model.allocation import Allocation
from serai.model.chain import Chain
from serai.model.evaluation import Evaluation
from serai.model.explanation import Explanation
from serai.model.rehearsal import Rehearsal, Scenario, SingleFailures
from serai.model.task_output import TaskOutput
from serai.model.wording import listed
from serai.nomad import tasks
from serai.nomad.api import concurrently
from serai.nomad.copying import copy_cluster
from serai.nomad.reader import NomadReader
from serai.nomad.rewording import Rewording
from serai.store.in_process import store_with
from serai.store.jobs import jobs

R = TypeVar("R", Rehearsal, SingleFailures)

PARTIAL = "Only a part of the Nomad was read, so there may be more harm."
MAX_CHECKED = 24
"""The allocations of one job whose checks are asked for: those that are not known to be healthy, then the newest."""


def _reworded(operation: Callable[..., Any]) -> Any:
    @wraps(operation)
    def answer(self: "NomadOperations", *args: Any, **kwargs: Any) -> Any:
        return self.rewording.answer(operation(self, *args, **kwargs))

    return answer


def _refusals(evaluations: Iterable[Evaluation]) -> list[str]:
    failures = [failure for each in evaluations for failure in each.failures.values()]
    filtered = {label for failure in failures for label in failure.constraint_filtered}
    return sorted(filtered | {f"{name} exhausted" for failure in failures for name in failure.dimension_exhausted})


class NomadOperations(ClusterOperations):
    """Copies the Nomad as it is made. An operation that would change anything raises SeraiError."""

    def __init__(self, reader: NomadReader) -> None:
        copy = copy_cluster(reader)
        super().__init__(store_with(copy, reader.api.address))
        self._reader, self.rewording = reader, Rewording(reader.api.settings, copy.nodes)

    findings = _reworded(ClusterOperations.findings)
    remedies = _reworded(ClusterOperations.remedies)
    drift = _reworded(ClusterOperations.drift)

    def rehearse(self, scenario: Scenario) -> Rehearsal:
        return self._with_gaps(super().rehearse(scenario))

    def rehearse_each(self, key: str, scenario: Scenario) -> SingleFailures:
        return self._with_gaps(super().rehearse_each(key, scenario))

    def _with_gaps(self, found: R) -> R:
        """A pipeline that reads only the answer must learn from it that "no harm" rests on a part."""
        if self._reader.left_out or self._reader.doubts:
            found = found.changed(notes=(*found.notes, PARTIAL))
        return self.rewording.answer(found)

    def why(self, job: str, shown_as: str = "", output: bool = True) -> Explanation:
        explanation = super().why(job, shown_as, output)
        # Nomad checks some things that the scheduler here does not, such as CSI volumes and quotas.
        if explanation.status == "placeable" and (reasons := _refusals(self.job_evaluations(job))):
            summary = f"serai's scheduler finds room for it, but Nomad's last did not: {listed(reasons)}"
            explanation = explanation.changed(status="blocked", summary=summary)
        return self.rewording.answer(explanation)

    def _outputs_of(self, chains: Sequence[Chain]) -> list[TaskOutput | str]:
        return concurrently(partial(tasks.output_of, self._reader.api), chains)

    def _allocations_to_explain(self, job: str) -> list[Allocation]:
        found, stored = super()._allocations_to_explain(job), jobs.get(self._store, job)
        checked = {
            group.name
            for group in (stored.job.groups if stored else ())
            if any(service.checks and service.provider == "nomad" for service in group.all_services())
        }
        running = [each for each in found if each.live and each.client_status == "running" and each.group in checked]
        running.sort(key=lambda each: (bool(each.healthy), -each.created_at))
        for each in running[MAX_CHECKED:]:
            self._reader.leave_out("the checks on {}", each.node, f"only {MAX_CHECKED} allocations of a job are asked")
        asked = {
            each.id: each for each in concurrently(partial(tasks.with_checks, self._reader), running[:MAX_CHECKED])
        }
        return [asked.get(each.id, each) for each in found]
