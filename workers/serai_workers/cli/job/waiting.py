"""The sections of `serai job status` that say what a job waits for, and what ended its earlier waits."""

from collections.abc import Iterable, Sequence

from serai.explain.faults import faults_of
from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.job import Job
from serai.model.node import Node
from serai.model.stored_job import StoredJob
from serai.scheduling.reconcile import rescheduling
from serai_workers.cli.display import output
from serai_workers.cli.display.job_warnings import MAX_LISTED
from serai_workers.cli.display.placement_failures import show_failures, why_hint
from serai_workers.cli.explain.eval_status import woken_by_text

LATEST_WAKE_UPS = 5


def show_placement_failure(job: Job, evaluations: Sequence[Evaluation], nodes: Iterable[Node], verbose: bool) -> None:
    if evaluations and evaluations[-1].status == "failed":
        output.heading("Evaluation Failure")
        output.line(evaluations[-1].description)
    if blocked := [each for each in evaluations if each.status == "blocked" and each.failures]:
        output.heading("Placement Failure")
        show_failures(blocked[-1].failures, counts=False)
        _show_faults(job, nodes, verbose)
        output.line(why_hint(job.namespace, job.id))


def _show_faults(job: Job, nodes: Iterable[Node], verbose: bool) -> None:
    """Prints the faulty nodes in the job's pool and datacenters, which a placement failure does not count."""
    from serai.scheduling.feasibility.filters import scope_of  # It needs NumPy, which is slow to import.

    faulty = [node for node in nodes if node.fault and all(check.passes(node) for check in scope_of(job))]
    for node in faulty if verbose else faulty[:MAX_LISTED]:
        for fault in faults_of(node):
            output.line(f"{node.name} takes no work, and needs {fault.need}: {fault.advice}.")
    if not verbose and faulty[MAX_LISTED:]:
        output.line(f"-verbose lists the other {len(faulty) - MAX_LISTED:,} that have a fault.")


def show_rescheduling(
    stored: StoredJob, deployment: Deployment | None, allocations: Sequence[Allocation], verbose: bool
) -> None:
    failed = [each for each in allocations if each.desired_status == "run" and each.client_status == "failed"]
    if failed := [each for each in failed if each.job_version == stored.version]:
        output.heading("Rescheduling")
        rows = (
            (output.short(each.id, verbose), each.group, _next_attempt(stored, deployment, each)) for each in failed
        )
        output.table(["Failed Allocation", "Task Group", "Next Attempt"], rows)


def _next_attempt(stored: StoredJob, deployment: Deployment | None, failed: Allocation) -> str:
    if (
        deployment is not None
        and deployment.status == "failed"
        and (deployment.id, deployment.job_version) == (failed.deployment_id, failed.job_version)
        and not stored.job.is_system
    ):
        return "none: its deployment failed"
    due_at = rescheduling.due_at(failed, rescheduling.policy_of(stored.job, failed.group))
    return output.from_now(due_at) if due_at else "no attempts left"


def show_wake_ups(evaluations: Sequence[Evaluation], verbose: bool) -> None:
    if wake_ups := [each for each in evaluations if each.woken_by][::-1]:
        output.heading("Wake-ups")
        shown = wake_ups if verbose else wake_ups[:LATEST_WAKE_UPS]
        output.table(
            ["Evaluation", "When", "Placed", "Woken By"],
            (
                (output.short(each.id, verbose), output.ago(each.modified_at), each.placed, woken_by_text(each))
                for each in shown
            ),
        )
