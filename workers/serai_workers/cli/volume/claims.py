"""`serai volume claim`."""

import click

from serai.client import Client, operations_of
from serai.model.volume import VolumeClaim
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, ignored_switch, json_switch, option, verbose_switch, with_client


@command
@click.argument("prefix", metavar="[ID]", default="")
@option("job", metavar="JOB", help="List only the claims of this job.")
@option("group", metavar="NAME", help="List only those of groups with this name.")
@option("volume-name", metavar="NAME", help="List only those on volumes with this name.")
@verbose_switch
@json_switch
@with_client
def list_claims(
    client: Client,
    prefix: str,
    job: str | None,
    group: str | None,
    volume_name: str | None,
    verbose: bool,
    as_json: bool,
) -> None:
    """List the claims of sticky volumes, or those whose ID starts with ID."""

    def row(each: VolumeClaim) -> tuple[str, ...]:
        own_id, volume_id = output.short(each.id, verbose), output.short(each.volume_id, verbose)
        return (
            own_id,
            each.namespace,
            each.job_id,
            f"{each.group}[{each.index}]",
            volume_id,
            each.volume_name,
            each.node,
        )

    found = [
        each
        for each in operations_of(client).volume_claims(client.namespace)
        if each.id.startswith(prefix)
        and job in (None, each.job_id)
        and group in (None, each.group)
        and volume_name in (None, each.volume_name)
    ]
    if as_json:
        output.print_json(found)
    elif found:
        output.table(("ID", "Namespace", "Job ID", "Copy", "Volume ID", "Volume Name", "Node"), map(row, found))
    else:
        output.line("No task group host volume claims found")


@command
@click.argument("claim_id", metavar="ID")
@ignored_switch("y", "nothing is asked")
@json_switch
@with_client
def delete(client: Client, claim_id: str, as_json: bool) -> None:
    """Delete a claim. The copy's next allocation may then take any volume of that name, without the old one's data."""
    deleted = operations_of(client).delete_volume_claim(client.namespace, claim_id)
    if as_json:
        output.print_json({"deleted": deleted})
    else:
        output.line(f"Task group host volume claim {deleted} successfully deleted")
