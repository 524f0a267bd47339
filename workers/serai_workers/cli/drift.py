"""`serai drift`."""

from serai.client import Client
from serai_workers.cli import output
from serai_workers.cli.flags import command, json_switch, verbose_switch, with_client


@command
@verbose_switch
@json_switch
@with_client
def drift(client: Client, verbose: bool, as_json: bool) -> None:
    """List live allocations whose node no longer meets their constraints.

    They keep running. `serai alloc stop` has one placed again, on a node that does.
    """
    allocations = client.drift()
    if as_json:
        output.print_json({"allocations": allocations})
    elif allocations:
        rows = (
            (output.short(each.allocation_id, verbose), each.allocation, each.node, "; ".join(each.unmet))
            for each in allocations
        )
        output.table(("ID", "Allocation", "Node", "The node now lacks"), rows)
    else:
        output.line("Every live allocation is on a node that meets its constraints.")
