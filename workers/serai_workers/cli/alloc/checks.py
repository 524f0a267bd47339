"""`serai alloc checks`."""

import click

from serai.client import Client
from serai_workers.cli.alloc.service import show_checks
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, json_switch, verbose_switch, with_client


@command
@click.argument("allocation_id", metavar="ALLOCATION")
@verbose_switch
@json_switch
@with_client
def checks(client: Client, allocation_id: str, verbose: bool, as_json: bool) -> None:
    """Show the latest result of each check of an allocation's services with provider = "nomad"."""
    instances = [each for each in client.allocation_services(allocation_id) if each.checks]
    if as_json:
        output.print_json(instances)
    elif instances:
        show_checks(instances, verbose)
    else:
        output.line("No checks found")
