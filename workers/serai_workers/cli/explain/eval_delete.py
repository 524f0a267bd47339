"""`serai eval delete`."""

import sys

import click

from serai.client import Client
from serai.model.wording import counted
from serai_workers.cli.display import output
from serai_workers.cli.filtering import passing
from serai_workers.cli.flags import command, option, switch, with_client


@command
@click.argument("eval_id", metavar="[EVALUATION]", required=False)
@option("filter", "expression", default="", metavar="EXPRESSION", help="Delete those that match, in any namespace.")
@switch("yes", "Do not ask before deleting by -filter.")
@with_client
def delete(client: Client, eval_id: str | None, expression: str, yes: bool) -> None:
    """Delete an evaluation, or those that match a filter. Their jobs stay, and are still planned.

    A pending one can go only while placement is paused, by `serai operator scheduler set-config
    -pause-eval-broker=true`. A blocked one goes when its job is placed or stopped.
    """
    if bool(eval_id) == bool(expression):
        raise click.UsageError("Give either an evaluation's ID or -filter.")
    names = [eval_id] if eval_id else [each.id for each in passing(expression, client.in_namespace("*").evaluations())]
    if expression and names and not yes:
        if not sys.stdin.isatty():
            raise click.UsageError(f"The filter matches {counted(len(names), 'evaluation')}: add -yes to delete.")
        click.confirm(f"Delete {counted(len(names), 'evaluation')}?", abort=True)
    deleted = client.delete_evaluations(names)
    output.line(f"Successfully deleted {counted(deleted, 'evaluation')}" if deleted else "No evaluations were deleted")
