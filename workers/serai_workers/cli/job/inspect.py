"""`serai job inspect`."""

import shlex
import sys

import click

from serai.client import Client
from serai.model.job_history import SubmittedSource
from serai.submissions.tags import chosen
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, option, switch, with_client
from serai_workers.cli.job.lookup import find_job


@command
@click.argument("prefix", metavar="JOB")
@option("version", type=int, metavar="N", help="Show this version, not the latest.")
@switch("json", 'Print the job alone, without {"Job": ...} around it.', "bare")
@switch("hcl", "Print the file that the job was submitted as.")
@switch("with-vars", "With -hcl, also print its variables, on standard error.")
@with_client
def inspect(client: Client, prefix: str, version: int | None, bare: bool, hcl: bool, with_vars: bool) -> None:
    """Print a job as it is stored, in API JSON: with its defaults, injected tasks and implicit constraints.

    `serai job run` takes the output back.
    """
    if hcl and bare:
        raise click.UsageError("Give -hcl or -json, and not both.")
    if with_vars and not hcl:
        raise click.UsageError("-with-vars goes with -hcl.")
    status = find_job(client, prefix)
    client, job_id = client.in_namespace(status.stored.job.namespace), status.stored.job.id
    if hcl:
        _show_source(client.source(job_id, version), with_vars)
        return
    # A list of jobs has no tasks for a token that may not read them, so the job is read on its own.
    stored = client.job(job_id).stored if version is None else chosen(client.versions(job_id), (), version)
    job = stored.job.to_api() | {
        "Stop": stored.stop,
        "Status": status.state.status,
        "Stable": stored.version in status.state.stable_versions,
        "Version": stored.version,
        "SubmitTime": int(stored.submitted_at * 1e9),
    }
    output.print_json(job if bare else {"Job": job})


def _show_source(source: SubmittedSource, with_vars: bool) -> None:
    _show_text(source.text)
    if not with_vars:
        return
    for name, value in source.variable_flags.items():
        output.line(f"-var {shlex.quote(f'{name}={value}')}", err=True)
    if source.variable_files:
        output.line("-var-file:", err=True)
        _show_text(source.variable_files, err=True)
    if not (source.variable_flags or source.variable_files):
        output.line("It was submitted with no variables.", err=True)


def _show_text(text: str, *, err: bool = False) -> None:
    """A file or a pipe gets the text exactly. A terminal gets its control characters escaped."""
    if (sys.stderr if err else sys.stdout).isatty():
        for line in text.splitlines():
            output.line(line.expandtabs(4), err=err)
    else:
        click.echo(text.encode(), nl=False, err=err)
