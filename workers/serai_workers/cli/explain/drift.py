"""`serai drift`."""

from contextlib import suppress

from serai.client import Client
from serai.model.problem import PermissionDeniedError
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, json_switch, verbose_switch
from serai_workers.cli.nomad.source import with_client_or_nomad
from serai_workers.cli.pool.status import show_sysctl_drift


@command
@verbose_switch
@json_switch
@with_client_or_nomad
def drift(client: Client, verbose: bool, as_json: bool) -> None:
    """List live allocations whose node would no longer be chosen, and sysctls that differ from their pool's.

    Such a node fails their constraints, or has a fault such as a silent runner or a full disk. `serai alloc stop` has
    an allocation placed again, on a node that does not.
    """
    allocations, sysctls = client.drift(), []
    with suppress(PermissionDeniedError):  # Only the pools that the token may read are shown, which may be none.
        sysctls = client.sysctl_drift()
    if as_json:
        output.print_json({"allocations": allocations, "sysctls": sysctls})
    elif allocations:
        rows = (
            (output.short(each.allocation_id, verbose), each.allocation, each.node, "; ".join(each.unmet))
            for each in allocations
        )
        output.table(("ID", "Allocation", "Node", "The node now lacks"), rows)
    else:
        output.line("Every live allocation is on a node that meets its constraints, and has no fault.")
    if sysctls and not as_json:
        output.heading("Kernel settings")
        show_sysctl_drift(sysctls)
