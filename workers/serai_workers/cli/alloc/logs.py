"""`serai alloc logs`."""

import codecs
import re
import sys
from collections.abc import Iterable

import click

from serai.client import Client
from serai_workers.cli.alloc.lookup import find_allocation
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, option, switch, with_client

DEFAULT_TAIL_LINES = 10
# Colours and line ends pass. Any other control sequence could take over the reader's terminal.
_SAFE_CONTROLS = re.compile(r"(\x1b\[[0-9;]*m|[\t\r\n])")


@command
@click.argument("allocation_id", metavar="ALLOCATION")
@click.argument("task", default="")
@option("task", "named_task", default="", help="The task; needed where the group has several main tasks.")
@switch("job", "Take a job's ID, and read its newest allocation.")
@option("group", default="", help="With -job, the group of the allocation.")
@switch("stdout", "Read standard output, which is the default.")
@switch("stderr", "Read standard error.")
@switch("f", "Keep reading until the task has ended.", "follow")
@switch("tail", f"Start at the last {DEFAULT_TAIL_LINES} lines.")
@option("n", "lines", type=click.IntRange(0), help="Start this many lines from the end.")
@option("c", "size", type=click.IntRange(1), help="Start this many bytes from the end.")
@with_client
def logs(
    client: Client,
    allocation_id: str,
    task: str,
    named_task: str,
    job: bool,
    group: str,
    stdout: bool,
    stderr: bool,
    follow: bool,
    tail: bool,
    lines: int | None,
    size: int | None,
) -> None:
    if (stdout and stderr) or (size and lines is not None):
        raise click.UsageError("Give only one of -stdout and -stderr, and only one of -n and -c.")
    allocation_id = find_allocation(client, allocation_id, of_job=job, group=group, task=named_task or task)
    if tail and lines is None and not size:
        lines = DEFAULT_TAIL_LINES
    offset = -(size or 0)
    chunks = client.logs(
        allocation_id, named_task or task, stderr=stderr, follow=follow, offset=offset, last_lines=lines
    )
    print_safely(chunks)


def print_safely(chunks: Iterable[bytes]) -> None:
    """Prints what a task wrote: as it is into a pipe, and without its control sequences on a terminal."""
    if sys.stdout.isatty():
        for text in codecs.iterdecode(chunks, "utf-8", "backslashreplace"):
            parts = enumerate(_SAFE_CONTROLS.split(text))
            click.echo("".join(part if position % 2 else output.clean(part) for position, part in parts), nl=False)
    else:
        for chunk in chunks:
            click.echo(chunk, nl=False)
