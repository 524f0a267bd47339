"""`serai rehearse`."""

import click

from serai.client import Client, operations_of
from serai.model.pool import Pool
from serai.model.rehearsal import Scenario
from serai.poolfile import parse_pools
from serai_workers.cli.display.rehearsal import show_rehearsal, show_single_failures
from serai_workers.cli.flags import command, json_switch, option, switch
from serai_workers.cli.node.drain_flags import DrainFlags, drain_flags
from serai_workers.cli.nomad.source import with_client_or_nomad
from serai_workers.cli.pool.file import pool_source, pool_variables, warn


@command
@click.argument("nodes", nargs=-1, metavar="[NODES]...")
@option("lose", multiple=True, metavar="NODES", help="What if these went down? The same as giving them as arguments.")
@option("each", metavar="KEY", help="Lose the nodes with each value of KEY in turn; `node` for one node at a time.")
@option("drain", multiple=True, metavar="NODES", help="What if these were drained?")
@drain_flags
@option(
    "set",
    "settings",
    multiple=True,
    metavar="[NODES:]KEY=VALUE",
    help="What if an attribute, meta.* or node.* were this?",
)
@option("unset", multiple=True, metavar="[NODES:]KEY", help="What if it were not set?")
@option("add-node", "add", multiple=True, metavar="NODE[:COUNT]", help="What if there were more nodes like this one?")
@option("pools", "pool_file", metavar="FILE", help="What if this pool file were applied?")
@option("var", "assignments", multiple=True, metavar="NAME=VALUE", help="Set a variable of that file.")
@option("var-file", "var_files", multiple=True, metavar="FILE", help="Set them from a .tfvars file.")
@switch("verbose", "List every node and every move.")
@json_switch
@with_client_or_nomad
def rehearse(
    client: Client,
    nodes: tuple[str, ...],
    lose: tuple[str, ...],
    each: str | None,
    drain: tuple[str, ...],
    how: DrainFlags,
    settings: tuple[str, ...],
    unset: tuple[str, ...],
    add: tuple[str, ...],
    pool_file: str | None,
    assignments: tuple[str, ...],
    var_files: tuple[str, ...],
    verbose: bool,
    as_json: bool,
) -> int:
    """Show what losing NODES, or another change to the fleet, would do to every job. Nothing is changed.

    NODES is a name, in which * matches anything, an ID, or KEY=VALUE such as meta.rack=r1.

    Exits with 0 if no job is harmed, 2 if one is, and 1 on an error.
    """
    if how.given and not drain:
        raise click.UsageError("-deadline, -no-deadline, -force and -ignore-system go with -drain.")
    if (assignments or var_files) and pool_file is None:
        raise click.UsageError("-var and -var-file go with -pools.")
    scenario = Scenario.checked(
        lose=(*nodes, *lose),
        drain=drain,
        deadline_s=how.deadline_s,
        ignore_system_jobs=how.ignore_system,
        add=add,
        set=settings,
        unset=unset,
        pools=() if pool_file is None else _read_pools(pool_file, assignments, var_files),
    )
    if each is not None:
        return show_single_failures(
            operations_of(client).rehearse_each(each, scenario), as_json=as_json, verbose=verbose
        )
    if scenario.is_empty:
        raise click.UsageError(
            "Name nodes to lose, such as meta.rack=r1, or give -each, -drain, -set, -unset or -pools."
        )
    return show_rehearsal(operations_of(client).rehearse(scenario), as_json=as_json, verbose=verbose)


def _read_pools(file: str, assignments: tuple[str, ...], var_files: tuple[str, ...]) -> tuple[Pool, ...]:
    read = parse_pools(pool_source(file), variables=pool_variables(assignments, var_files))
    warn(read.warnings)
    return tuple(read.covered)
