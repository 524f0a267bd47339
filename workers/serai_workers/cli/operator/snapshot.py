"""`serai snapshot`."""

from contextlib import suppress
from pathlib import Path

import click

from serai.client import Client, operations_of
from serai.client.upkeep import summarize_snapshot
from serai.model import figures
from serai.model.problem import SeraiError
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, ignored_switch, json_switch, switch, with_client


@command
@click.argument("file")
@ignored_switch("stale", "a snapshot is always current")
@ignored_switch("redact", "a snapshot never holds the root key")
@with_client
def save(client: Client, file: str) -> None:
    """Save the whole store, as it is at one instant, to FILE. Workers may keep running.

    It does not hold the root key. To read its variables you need the key file too.
    """
    client.save_snapshot(file)
    output.line(f"Saved the store to {file}")


@command
@click.argument("file")
@switch("force", "Replace a store that holds jobs or pools.")
@with_client
def restore(client: Client, file: str, force: bool) -> None:
    """Replace the store with the one saved in FILE. Stop the validators, placement workers and keepers first."""
    client.restore_snapshot(file, force=force)
    output.line(f"Restored the store from {file}")
    with suppress(SeraiError):  # The restored store may not know the token.
        if failure := operations_of(client).keyring_check().failure:
            output.line(f"Its variables cannot be read yet. {failure}", err=True)


@command
@click.argument("file")
@json_switch
def inspect(file: str, as_json: bool) -> None:
    """Check that FILE is a whole snapshot, and count what it holds. It needs no cluster."""
    summary = summarize_snapshot(Path(file))
    if as_json:
        output.print_json(summary)
        return
    output.fields([("Size", figures.size(summary.size_bytes)), ("Index", summary.index), ("Format", summary.format)])
    output.line()
    rows = ((each.kind, each.count, figures.size(each.size_bytes)) for each in summary.holdings)
    output.table(("Type", "Count", "Size"), rows)
