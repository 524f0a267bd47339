"""`serai version`."""

from importlib import metadata

import click

from serai_workers.cli.flags import command


@command
def version() -> None:
    click.echo(f"serai {metadata.version('serai')}")
