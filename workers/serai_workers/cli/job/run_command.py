"""`serai run`."""

import os
from typing import Any

import click

from serai.client import Client
from serai.client.batch import submit_command
from serai.client.command_job import Command
from serai.client.handle import awaited_by
from serai_workers.cli import flags
from serai_workers.cli.display import output
from serai_workers.cli.display.task_output import show_output
from serai_workers.cli.flags import json_switch, option, switch, with_client
from serai_workers.cli.job import monitor, waits
from serai_workers.cli.job.batch_flags import batch_flags, timeout_option
from serai_workers.cli.job.results import print_outcomes

JOB_FILE_ENDINGS = (".hcl", ".nomad", ".json")


@click.command(cls=flags.Command, context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="[--] COMMAND [ARG]...", nargs=-1, required=True)
@option("count", type=click.IntRange(1), default=1, metavar="N", help="How many copies. Each has $NOMAD_ALLOC_INDEX.")
@option("memory", "memory_mb", type=click.IntRange(1), metavar="MB", help="Each copy's memory. Default: 300.")
@option("cpu", "cpu_mhz", type=click.IntRange(1), metavar="MHZ", help="Each copy's CPU. Default: 100.")
@option("gpus", type=click.IntRange(0), default=0, metavar="N", help="Each copy's NVIDIA GPUs.")
@option("env", "pairs", multiple=True, metavar="NAME=VALUE", help="Set a variable in each copy's environment.")
@option("cwd", metavar="FOLDER", help="Where it runs. Default: this folder; -cwd= means the task's own.")
@option("image", metavar="IMAGE", help="Run it in a container.")
@option("driver", metavar="NAME", help="Default: raw_exec or, with -image, docker.")
@option("retries", type=click.IntRange(0), default=0, metavar="N", help="How often to start a failed copy again.")
@batch_flags
@switch("detach", "Print the job's ID once it is accepted, and do not wait.")
@timeout_option
@json_switch
@with_client
def run(
    client: Client,
    argv: tuple[str, ...],
    pairs: tuple[str, ...],
    batch_meta: dict[str, str],
    detach: bool,
    timeout_s: float | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Run copies of a command as a batch job, wait for them, and print their output in order.

    Exits with 0 if all succeeded, and otherwise with the exit code of the first that failed, or 1.
    Ctrl-C stops no work. For a job file, use `serai job run`.
    """
    if argv[0].endswith(JOB_FILE_ENDINGS) and not os.access(argv[0], os.X_OK):
        raise click.UsageError(f'"{argv[0]}" looks like a job file, and those are for `serai job run`.')
    if not all("=" in pair[1:] for pair in pairs):
        raise click.UsageError("-env takes NAME=VALUE.")
    env = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    command = Command(argv=argv, env=env, **options)
    handle = submit_command(client, command, os.get_exec_path(), batch_meta)
    with waits.saying_how_to_resume(client, [handle.job_id]):
        monitor.warn_if_no_workers(client, detach=detach)
        handle.accepted()
        if detach:
            if as_json:
                output.print_json(monitor.ids_as_json(handle))
            else:
                output.line(handle.job_id)
            return 0
        output.line(f"Job ID: {handle.job_id}", err=True)
        outcomes = waits.wait_for_all(client, [awaited_by(handle)], timeout_s, with_output=True)
    if as_json:
        print_outcomes(outcomes)
    else:
        show_output(outcomes)
        if not outcomes[0].ok:
            waits.show_summary(outcomes, [handle.job_id], err=True)
    return waits.exit_code(outcomes)
