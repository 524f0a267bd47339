"""Adding the stored output to outcomes, in few requests."""

from collections import defaultdict
from collections.abc import Sequence

from serai.cluster.operations import ClusterOperations
from serai.cluster.outcomes import MAX_OUTPUTS
from serai.model.outcome import Outcome, TaskResult
from serai.model.problem import PermissionDeniedError
from serai.model.task_output import AllocationOutput

Found = dict[str, AllocationOutput | None]


def with_output(cluster: ClusterOperations, outcomes: Sequence[Outcome]) -> list[Outcome]:
    wanted: dict[str, dict[str, None]] = defaultdict(dict)
    for outcome in outcomes:
        wanted[outcome.namespace].update(dict.fromkeys(task.allocation_id for task in outcome.tasks))
    found = {namespace: _fetch(cluster, namespace, list(ids)) for namespace, ids in wanted.items()}
    return [
        outcome.changed(tasks=tuple(_filled(task, found[outcome.namespace]) for task in outcome.tasks))
        for outcome in outcomes
    ]


def _fetch(cluster: ClusterOperations, namespace: str, allocation_ids: list[str]) -> Found | None:
    """None if the caller may not read logs."""
    found: Found = {}
    try:
        for start in range(0, len(allocation_ids), MAX_OUTPUTS):
            found |= cluster.task_output(namespace, allocation_ids[start : start + MAX_OUTPUTS])
    except PermissionDeniedError:
        return None
    return found


def _filled(task: TaskResult, found: Found | None) -> TaskResult:
    if found is not None and task.allocation_id not in found:
        return task
    if found is None or (stored := found[task.allocation_id]) is None:
        return task.changed(output_missing="denied" if found is None else "dropped", stdout_cut=True, stderr_cut=True)
    if (output := stored.tasks.get(task.task)) is None:
        return task
    stdout, stderr = output.stdout, output.stderr
    return task.changed(
        stdout=stdout.text,
        stdout_cut=stdout.cut or stdout.binary,
        stdout_binary=stdout.binary,
        stderr=stderr.text,
        stderr_cut=stderr.cut or stderr.binary,
        stderr_binary=stderr.binary,
    )
