"""`serai import`."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from serai.client import Client, operations_of
from serai.client.connecting import find_url
from serai.client.importing import Import, ImportOptions
from serai.cluster.operations import ClusterOperations
from serai.model.problem import SeraiError
from serai.nomad.inventory import Selection
from serai.nomad.settings import same_server
from serai_workers.cli.display import output
from serai_workers.cli.flags import ClusterFlags, command, json_switch, option, switch
from serai_workers.cli.node.fleet_file import write_fleet
from serai_workers.cli.nomad.import_report import consequence, show_outcome, show_plan
from serai_workers.cli.nomad.source import from_option, reading

EXIT_INCOMPLETE = 2


@command
@click.argument("jobs", nargs=-1, metavar="[JOB]...")
@from_option("The Nomad to read.", required=True)
@switch("dry-run", "Only report which jobs would run here, and what stops the rest. It needs no serai cluster.")
@switch("stopped", "Store the jobs stopped, for `serai job start`.")
@switch("overwrite", "Replace what is here under the same name and differs.")
@switch("yes", "On a terminal, do not ask first.")
@option("namespace", metavar="NAME", default="*", help="Only this namespace of Nomad's.")
@switch("nomad-nodes", "Try the jobs on Nomad's nodes, even if this cluster has some.")
@option("fleet", "fleet_file", metavar="FILE", help="Save Nomad's nodes and allocations, for `job plan -fleet`.")
@switch("verbose", "List every item, and every warning.")
@json_switch
@option("address", metavar="URL", help="Where serai's API is.  [env: SERAI_ADDR]")
@option("token", metavar="SECRET", help="The token for serai's API.  [env: SERAI_TOKEN]")
@option("ca-cert", metavar="FILE", help="The CA that signed that API's certificate.  [env: SERAI_CACERT]")
@option("redis-url", metavar="URL", help="Where Redis is, to use it in place of the API.  [env: SERAI_REDIS_URL]")
def import_from_nomad(
    jobs: tuple[str, ...],
    nomad_url: str,
    dry_run: bool,
    stopped: bool,
    overwrite: bool,
    yes: bool,
    namespace: str,
    nomad_nodes: bool,
    fleet_file: str | None,
    verbose: bool,
    as_json: bool,
    **cluster: str | None,
) -> int:
    """Copy a running Nomad's namespaces, pools, variables and jobs, or only these JOBs. Nomad is only read.

    The jobs then run here AS WELL AS there: see -dry-run first, or give -stopped. Stopped jobs, batch work that has
    begun and the runs of periodic and parameterized jobs are skipped. What is here already is left as it is.

    Nomad's nodes do not become nodes here, since nothing on them would run serai's work: start `serai agent` there.

    Exits with 2 if something was refused or could not be read, and with 1 on an error. A dry run exits with 0.
    """
    if fleet_file == "-":
        raise click.UsageError("-fleet takes a file's name, since the report goes to the standard output.")
    with reading(nomad_url) as reader, _target(ClusterFlags(**cluster), reader.api.address, dry_run) as target:
        options = ImportOptions(overwrite=overwrite, stopped=stopped, on_nomads_nodes=nomad_nodes)
        importing = Import(reader, target, Selection(namespace, jobs), options)
        if fleet_file:
            with reader.expecting_nomad():
                write_fleet(importing.inventory.fleet, fleet_file)
        report = importing.dry_run()
        if not as_json:
            show_plan(report, verbose=verbose)
        if not dry_run:
            if warning := consequence(report, stopped=stopped):
                output.line(f"Warning: {warning}", err=True)
                if not yes and _on_terminal() and not click.confirm("Import?", err=True):
                    raise SeraiError("Nothing was imported.")
            plan, report = report, importing.carry_out()
            if not as_json:
                show_outcome(plan, report, stopped=stopped)
        elif not as_json:
            output.line(f"Nothing was changed. {consequence(report, stopped=stopped, dry_run=True)}".rstrip())
    if as_json:
        output.print_json(report)
    return 0 if dry_run or report.complete else EXIT_INCOMPLETE


def _on_terminal() -> bool:
    return sys.stdin.isatty()


@contextmanager
def _target(flags: ClusterFlags, nomad_address: str, dry_run: bool) -> Iterator[ClusterOperations | None]:
    """The serai cluster. For a dry run it is None if none is named, and none runs on this machine."""
    with ExitStack() as stack:
        with _without_nomads_variables():
            flags = flags.or_local_server()
            url = find_url(flags.address or flags.redis_url)
            named = flags.address or flags.redis_url or any(map(os.environ.get, ("SERAI_ADDR", "SERAI_REDIS_URL")))
            if any(same_server(each, nomad_address) for each in url.split(",")):
                raise SeraiError(f"{nomad_address} is given as Nomad's address and as serai's: they must differ.")
            client: Client = stack.enter_context(flags.client())
        target: ClusterOperations | None = operations_of(client)
        if dry_run and not named:
            try:
                operations_of(client).namespaces()
            except SeraiError:
                target = None
        yield target


@contextmanager
def _without_nomads_variables() -> Iterator[None]:
    """Elsewhere these can name a serai cluster. Here they are Nomad's, and its token must go nowhere else."""
    hidden = {
        name: os.environ.pop(name) for name in ("NOMAD_ADDR", "NOMAD_TOKEN", "NOMAD_CACERT") if name in os.environ
    }
    try:
        yield
    finally:
        os.environ.update(hidden)
