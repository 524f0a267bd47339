"""`serai eval list` and `serai eval status`."""

import click

from serai.client import Client
from serai.model.evaluation import Evaluation
from serai_workers.cli.display import output
from serai_workers.cli.display.job_warnings import show_kept
from serai_workers.cli.display.placement_failures import show_failures, why_hint
from serai_workers.cli.filtering import filter_option, passing
from serai_workers.cli.flags import command, json_switch, option, verbose_switch, with_client

STATUSES = ("pending", "blocked", "complete", "failed", "canceled")


def placement_failures_cell(evaluation: Evaluation) -> object:
    return "N/A - In Progress" if evaluation.status in ("pending", "blocked") else bool(evaluation.failures)


def woken_by_text(evaluation: Evaluation) -> str:
    event = evaluation.woken_by
    return f"{event.type} {event.describe()}" if event else ""


@command
@option("job", "job_id", metavar="JOB", help="Only this job's.")
@option("status", "wanted", type=click.Choice(STATUSES, case_sensitive=False), help="Only those with this status.")
@filter_option
@verbose_switch
@json_switch
@with_client
def list_evaluations(
    client: Client, job_id: str | None, wanted: str | None, expression: str, verbose: bool, as_json: bool
) -> None:
    """List evaluations, newest first."""
    found = passing(expression, (each for each in client.evaluations(job_id)[::-1] if wanted in (None, each.status)))
    if as_json:
        output.print_json(found)
    elif not found:
        output.line("No evals found")
    else:
        rows = (
            (
                output.short(each.id, verbose),
                each.priority,
                each.triggered_by,
                each.job_id,
                each.namespace,
                output.short(each.node_id, verbose),
                each.status,
                placement_failures_cell(each),
            )
            for each in found
        )
        output.table(
            ["ID", "Priority", "Triggered By", "Job ID", "Namespace", "Node ID", "Status", "Placement Failures"], rows
        )


@command
@click.argument("eval_id", metavar="EVALUATION")
@verbose_switch
@json_switch
@with_client
def status(client: Client, eval_id: str, verbose: bool, as_json: bool) -> None:
    """Show an evaluation: its cause, what it decided and what it could not place."""
    evaluation = client.evaluation(eval_id)
    if as_json:
        output.print_json(evaluation)
        return
    _show_fields(evaluation, verbose)
    _show_related(client.in_namespace(evaluation.namespace), evaluation, verbose)
    if evaluation.kept:
        output.heading("Kept Version")
        show_kept(evaluation.kept, evaluation.namespace, evaluation.job_id)
    if evaluation.changes:
        output.heading("Plan Annotations")
        output.table(
            ["Task Group", "Ignore", "Place", "Stop", "InPlace", "Destructive", "Migrate", "Canary", "Preemptions"],
            (
                (name, c.ignore, c.place, c.stop, c.in_place, c.destructive, c.migrate, c.canary, c.preemptions)
                for name, c in evaluation.changes.items()
            ),
        )
    if evaluation.placements:
        output.heading("Placed Allocations")
        rows = (
            (
                output.short(each.id, verbose),
                each.node,
                each.group,
                each.job_version,
                each.desired_status,
                each.client_status,
            )
            for each in evaluation.placements
        )
        output.table(["ID", "Node Name", "Task Group", "Version", "Desired", "Status"], rows)
    if evaluation.failures:
        output.heading("Failed Placements")
        show_failures(evaluation.failures)
        output.line()
        if evaluation.blocked_eval:
            waiting = output.short(evaluation.blocked_eval, verbose)
            output.line(f'Evaluation "{waiting}" waiting for additional capacity to place remainder')
        output.line(why_hint(evaluation.namespace, evaluation.job_id))


def _show_fields(evaluation: Evaluation, verbose: bool) -> None:
    when = output.timestamp if verbose else output.ago
    optional = {
        "Woken By": woken_by_text(evaluation),
        "Node ID": output.short(evaluation.node_id, verbose),
        "Deployment ID": output.short(evaluation.deployment_id, verbose),
    }
    output.fields(
        [
            ("ID", output.short(evaluation.id, verbose)),
            ("Create Time", when(evaluation.created_at)),
            ("Modify Time", when(evaluation.modified_at)),
            ("Status", evaluation.status),
            ("Status Description", evaluation.description or evaluation.status),
            ("Type", evaluation.type),
            ("TriggeredBy", evaluation.triggered_by),
            *((name, value) for name, value in optional.items() if value),
            ("Job ID", evaluation.job_id),
            ("Namespace", evaluation.namespace),
            ("Priority", evaluation.priority),
            ("Placement Failures", placement_failures_cell(evaluation)),
            ("Previous Eval", output.short(evaluation.previous_eval, verbose)),
            ("Blocked Eval", output.short(evaluation.blocked_eval, verbose)),
        ]
    )


def _show_related(client: Client, evaluation: Evaluation, verbose: bool) -> None:
    wanted = {evaluation.previous_eval, evaluation.blocked_eval}
    if related := [each for each in client.evaluations(evaluation.job_id) if each.id in wanted]:
        output.heading("Related Evaluations")
        rows = (
            (
                output.short(e.id, verbose),
                e.priority,
                e.triggered_by,
                output.short(e.node_id, verbose),
                e.status,
                e.description,
            )
            for e in related
        )
        output.table(["ID", "Priority", "Triggered By", "Node ID", "Status", "Description"], rows)
