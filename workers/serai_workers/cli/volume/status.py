"""`serai volume status`."""

import click
from pydantic import ByteSize

from serai.client import Client, operations_of
from serai.model.volume import DynamicVolume
from serai_workers.cli.display import output
from serai_workers.cli.display.allocation_table import show_allocations
from serai_workers.cli.flags import command, json_switch, option, switch, verbose_switch, with_client


def _only_host(ctx: click.Context, parameter: click.Parameter, kind: str) -> None:
    if kind.lower() != "host":
        raise click.BadParameter("serai has only host volumes, and no CSI volumes.")


type_option = option(
    "type", default="host", metavar="host", expose_value=False, callback=_only_host, help="The only type."
)


@command
@click.argument("volume_id", metavar="[ID]", required=False)
@type_option
@option("node", metavar="ID", help="List only the volumes of the node whose ID starts with this.")
@option("node-pool", metavar="POOL", help="List only the volumes in this pool.")
@switch("short", "Leave out the capabilities and the allocations.")
@verbose_switch
@json_switch
@with_client
def status(
    client: Client,
    volume_id: str | None,
    node: str | None,
    node_pool: str | None,
    short: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    """List the dynamic host volumes, or show the one whose ID starts with ID."""
    cluster = operations_of(client)
    if not volume_id:
        found = [each for each in cluster.volumes(client.namespace) if each.node_id.startswith(node or "")]
        _list([each for each in found if node_pool in (None, each.node_pool)], verbose, as_json)
        return
    volume = cluster.volume(client.namespace, volume_id)
    if as_json:
        output.print_json(volume)
        return
    show_volume(volume)
    if not short:
        output.heading("Capabilities")
        modes = ((each.access_mode, each.attachment_mode) for each in volume.capabilities)
        output.table(("Access Mode", "Attachment Mode"), modes)
        show_allocations(cluster.volume_users(volume.namespace, volume.id), verbose, lambda each: {"Job": each.job_id})


def show_volume(volume: DynamicVolume) -> None:
    output.fields(
        [
            ("ID", volume.id),
            ("Name", volume.name),
            ("Namespace", volume.namespace),
            ("Plugin ID", volume.plugin_id),
            ("Node ID", volume.node_id),
            ("Node Pool", volume.node_pool),
            ("Capacity", ByteSize(volume.capacity_bytes).human_readable(separator=" ")),
            ("State", volume.state),
            ("Host Path", volume.host_path),
        ]
    )


def _list(found: list[DynamicVolume], verbose: bool, as_json: bool) -> None:
    def row(each: DynamicVolume) -> tuple[str, ...]:
        own_id, node_id = output.short(each.id, verbose), output.short(each.node_id, verbose)
        return own_id, each.name, each.namespace, each.plugin_id, node_id, each.node_pool, each.state

    if as_json:
        output.print_json(found)
    elif found:
        output.table(("ID", "Name", "Namespace", "Plugin ID", "Node ID", "Node Pool", "State"), map(row, found))
    else:
        output.line("No dynamic host volumes")
