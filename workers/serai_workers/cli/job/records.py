"""`serai job allocs`, `deployments` and `scaling-events`."""

from contextlib import suppress

import click

from serai.client import Client, operations_of
from serai.model.problem import PermissionDeniedError
from serai.model.record import job_key
from serai_workers.cli.deployment.commands import show_deployments
from serai_workers.cli.deployment.view import show_deployment
from serai_workers.cli.display import output
from serai_workers.cli.display.allocation_table import show_allocations
from serai_workers.cli.flags import command, ignored_switch, json_switch, switch, verbose_switch, with_client
from serai_workers.cli.job.lookup import find_job

job_argument = click.argument("prefix", metavar="JOB")
all_switch = ignored_switch("all", "every one that is kept is listed")


@command
@job_argument
@all_switch
@verbose_switch
@json_switch
@with_client
def allocs(client: Client, prefix: str, verbose: bool, as_json: bool) -> None:
    """List a job's allocations, newest first."""
    job = find_job(client, prefix).stored.job
    found = client.in_namespace(job.namespace).allocations(job.id)[::-1]
    if as_json:
        output.print_json(found)
    else:
        show_allocations(
            found, verbose, lambda each: {"Node ID": output.short(each.node_id, verbose), "Node": each.node}
        )


@command
@job_argument
@switch("latest", "Show the latest deployment in full.")
@all_switch
@verbose_switch
@json_switch
@with_client
def deployments(client: Client, prefix: str, latest: bool, verbose: bool, as_json: bool) -> None:
    """List a job's deployments, newest first."""
    job = find_job(client, prefix).stored.job
    found = client.in_namespace(job.namespace).deployments(job.id)[::-1]
    if as_json:
        output.print_json(next(iter(found), None) if latest else found)
    elif latest and found:
        show_deployment(found[0], verbose)
    else:
        show_deployments(found, verbose)


@command
@job_argument
@verbose_switch
@json_switch
@with_client
def scaling_events(client: Client, prefix: str, verbose: bool, as_json: bool) -> None:
    """List how a job's groups were scaled, newest first."""
    job = job_key(client.namespace, prefix)
    # A token may read a job's scaling and not the job, and must then give the whole ID.
    with suppress(PermissionDeniedError):
        job = find_job(client, prefix).stored.key
    found = operations_of(client).scaling_events(job)
    if as_json:
        output.print_json(found)
    elif not found:
        output.line("No events found")
    else:
        rows = (
            (
                e.group,
                e.count,
                e.previous_count,
                output.timestamp(e.time),
                output.short(e.eval_id, verbose),
                e.actor,
                e.message,
            )
            for e in found
        )
        output.table(["Task Group", "Count", "PrevCount", "Date", "Eval ID", "By", "Message"], rows)
