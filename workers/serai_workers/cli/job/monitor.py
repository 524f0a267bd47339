"""Following a submission through its evaluation and its deployment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from serai.client import Client, operations_of
from serai.client.handle import Handle
from serai.model.commands import command_line
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation, Kept
from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError
from serai.model.scheduler_config import RESUME_COMMAND
from serai_workers.cli.deployment.monitor import BLOCKED, FAILED, DeploymentMonitor
from serai_workers.cli.display import output
from serai_workers.cli.display.placement_failures import counted, show_failures, why_hint
from serai_workers.cli.flags import json_switch, switch, verbose_switch


@dataclass(frozen=True)
class Outcome:
    code: int
    evaluation: Evaluation
    deployment: Deployment | None = None

    def as_json(self) -> dict[str, object]:
        return {"job_id": self.evaluation.job_id, "evaluation": self.evaluation, "deployment": self.deployment}


def monitor_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `-detach`, `-verbose` and `-json`."""
    return switch("detach", "Return once the request is accepted.")(verbose_switch(json_switch(function)))


def warn_if_no_workers(client: Client, *, detach: bool) -> None:
    """Warns at once of a missing worker, which a wait would report only when it gives up."""
    needed = ("validator",) if detach else ("validator", "placement")
    if idle := [name for name in operations_of(client).queues_without_workers() if name in needed]:
        output.line(
            f"The request is queued, but no {' or '.join(idle)} worker is running. Waiting for one to start...",
            err=True,
        )
    elif not detach and _is_paused(client):
        output.line(f"The request is queued, but placement is paused. Waiting for {RESUME_COMMAND}...", err=True)


def _is_paused(client: Client) -> bool:
    try:
        return operations_of(client).placement_is_paused()
    except SeraiError:  # An api worker of an earlier release cannot be asked.
        return False


def report(client: Client, *handles: Handle, detach: bool, verbose: bool, as_json: bool) -> int:
    """Follows and prints each submission in turn, and returns the exit code. In JSON, several make a list."""
    if not as_json:
        warn_if_no_workers(client, detach=detach)
    code, documents = 0, []
    for handle in handles:
        handle.accepted()
        if detach:
            documents.append(ids_as_json(handle))
            if not as_json:
                output.line(f"Evaluation ID: {handle.eval_id}")
        else:
            outcome = _follow(client, handle, verbose=verbose, quiet=as_json)
            documents.append(outcome.as_json())
            code = max(code, outcome.code)
    if as_json:
        output.print_json(documents if len(documents) > 1 else documents[0])
    return code


def ids_as_json(handle: Handle) -> dict[str, object]:
    return {"job_id": handle.job_id, "eval_id": handle.eval_id}


@contextmanager
def _after_the_change() -> Iterator[None]:
    """A bare refusal would read as if nothing had been changed."""
    try:
        yield
    except PermissionDeniedError as refusal:
        raise SeraiError(f"The change was accepted, but cannot be followed: use -detach. {refusal}") from None


@_after_the_change()
def _follow(client: Client, handle: Handle, *, verbose: bool, quiet: bool) -> Outcome:
    if not quiet:
        output.line(f'==> Monitoring evaluation "{output.short(handle.eval_id, verbose)}"')
        output.line(f'    Evaluation triggered by job "{handle.job_id}"')
    evaluation = handle.wait()
    if not quiet:
        _show_evaluation(client.in_namespace(evaluation.namespace), evaluation, verbose)
    return follow_deployment(client, evaluation, verbose=verbose, quiet=quiet)


@_after_the_change()
def follow_deployment(client: Client, evaluation: Evaluation, *, verbose: bool, quiet: bool) -> Outcome:
    """Follows the evaluation's deployment to its end, unless the job is blocked or nobody runs its tasks."""
    code = (
        FAILED
        if evaluation.status in ("failed", "canceled") or evaluation.kept
        else BLOCKED
        if evaluation.failures
        else 0
    )
    monitor = DeploymentMonitor(client.in_namespace(evaluation.namespace), verbose=verbose, quiet=quiet)
    deployment = client.deployment(evaluation.deployment_id) if evaluation.deployment_id else None
    if evaluation.kept:
        _report_kept(monitor, evaluation, evaluation.kept, deployment)
    if deployment and not code:
        if deployment.active or deployment.modified_at >= evaluation.modified_at:
            code, deployment = monitor.follow_if_it_has_runners(deployment)
            return Outcome(code, evaluation, deployment)
        code = monitor.exit_code_of_ended(deployment)
    unknown_code = _report_unknown(monitor, evaluation)
    return Outcome(code or unknown_code, evaluation, deployment)


def _report_kept(monitor: DeploymentMonitor, evaluation: Evaluation, kept: Kept, deployment: Deployment | None) -> None:
    monitor.say(f'==> Job "{evaluation.job_id}": {kept.describe()}')
    for line in kept.reason_lines():
        monitor.say(f"    * {line}")
    if deployment and deployment.reverted_to is not None:
        monitor.say(f"    Its deployment failed, and the job goes back to version {deployment.reverted_to}.")
        if deployment.modified_at >= evaluation.modified_at:
            monitor.follow_rollback(deployment)
    else:
        revert = command_line("job revert", evaluation.job_id, kept.version, namespace=evaluation.namespace)
        monitor.say(f"    Submit a version that can start, or run `{revert}`.")


def _report_unknown(monitor: DeploymentMonitor, evaluation: Evaluation) -> int:
    """Says how many allocations no runner reports on. Returns BLOCKED if the job's change has yet to reach one."""
    client, job_id = monitor.client, evaluation.job_id
    try:
        if not any(group.unknown for group in client.job(job_id).state.summary.values()):
            return 0
        unknown = [each for each in client.allocations(job_id) if each.unknown]
    except NotFoundError:
        return 0
    monitor.say(f'==> Job "{job_id}": the state of {counted(len(unknown), "allocation")} is unknown')
    monitor.say("    No runner reports on them, and no change reaches them until it is back or the node is drained.")
    return BLOCKED if any(each.live and each.job_version < evaluation.job_version for each in unknown) else 0


def _show_evaluation(client: Client, evaluation: Evaluation, verbose: bool) -> None:
    def name(identifier: str | None) -> str:
        return f'"{output.short(identifier, verbose)}"'

    if evaluation.deployment_id:
        output.line(f"    Evaluation within deployment: {name(evaluation.deployment_id)}")
    touched = [("created", each) for each in evaluation.placements]
    if any(changes.in_place for changes in evaluation.changes.values()):
        kept = (each for each in client.allocations(evaluation.job_id) if each.live and each.eval_id != evaluation.id)
        touched += [("modified", each) for each in kept if each.modified_at == evaluation.modified_at]
    for verb, each in touched:
        output.line(f'    Allocation {name(each.id)} {verb}: node {name(each.node_id)}, group "{each.group}"')
    output.line(f'    Evaluation status changed: "pending" -> "{evaluation.status}"')
    ending = f'==> Evaluation {name(evaluation.id)} finished with status "{evaluation.status}"'
    output.line(f"{ending} but failed to place all allocations:" if evaluation.failures else ending)
    if evaluation.description and (evaluation.failures or not evaluation.kept):
        output.line(f"    {evaluation.description}")
    elif evaluation.type.endswith("batch") and evaluation.triggered_by == "job-register" and not evaluation.changes:
        output.line("    Nothing was left to run: a batch job that has finished runs again only if it is changed.")
    show_failures(evaluation.failures, "    ")
    if evaluation.blocked_eval and not evaluation.failures:
        output.line(f"    Evaluation {name(evaluation.blocked_eval)} will place the job once that wait is over")
    elif evaluation.blocked_eval:
        output.line(
            f"    Evaluation {name(evaluation.blocked_eval)} waiting for additional capacity to place remainder"
        )
        output.line(f"    {why_hint(evaluation.namespace, evaluation.job_id)}")
