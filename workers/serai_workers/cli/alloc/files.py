"""`serai alloc fs`."""

import click

from serai.client import Client, operations_of
from serai.model import figures
from serai.model.task_files import FileEntry
from serai_workers.cli.alloc.logs import DEFAULT_TAIL_LINES, print_safely
from serai_workers.cli.alloc.lookup import find_allocation
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, ignored_switch, option, switch, with_client


@command
@click.argument("allocation_id", metavar="ALLOCATION")
@click.argument("path", default="/")
@switch("job", "Take a job's ID, and read its newest allocation.")
@option("group", default="", help="With -job, the group of the allocation.")
@switch("stat", "Describe the file or folder itself.")
@switch("H", "Print sizes in bytes.", "in_bytes")
@switch("f", "Keep reading until the allocation's tasks have ended.", "follow")
@switch("tail", f"Start at the last {DEFAULT_TAIL_LINES} lines.")
@option("n", "lines", type=click.IntRange(0), help="Start this many lines from the end.")
@option("c", "size", type=click.IntRange(1), help="Start this many bytes from the end.")
@ignored_switch("verbose", "no ID is printed")
@with_client
def fs(
    client: Client,
    allocation_id: str,
    path: str,
    job: bool,
    group: str,
    stat: bool,
    in_bytes: bool,
    follow: bool,
    tail: bool,
    lines: int | None,
    size: int | None,
) -> None:
    """List a folder of an allocation, or print a file. PATH counts from the allocation's folder: `web/local`."""
    if size and lines is not None:
        raise click.UsageError("Give only one of -n and -c.")
    allocation_id = find_allocation(client, allocation_id, of_job=job, group=group)
    entry = operations_of(client).stat_file(allocation_id, path)

    def row(each: FileEntry, *more: str) -> list[object]:
        shown_size = each.size_bytes if in_bytes else figures.size(each.size_bytes)
        name = f"{each.name.rstrip('/')}/" if each.is_dir else each.name
        return [each.mode, shown_size, output.timestamp(each.modified_at), *more, name]

    if stat:
        output.table(("Mode", "Size", "Modified Time", "Content Type", "Name"), [row(entry, entry.content_type)])
    elif entry.is_dir:
        output.table(("Mode", "Size", "Modified Time", "Name"), map(row, client.files(allocation_id, path)))
    else:
        if tail and lines is None and not size:
            lines = DEFAULT_TAIL_LINES
        print_safely(client.read_file(allocation_id, path, offset=-(size or 0), last_lines=lines, follow=follow))
