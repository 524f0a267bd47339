"""`-from`, with which a command answers for a running Nomad in place of a serai cluster."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from serai.model.wording import capitalized
from serai_workers.cli.display import output
from serai_workers.cli.flags import ClusterFlags, option, with_client

if TYPE_CHECKING:
    from serai.nomad.reader import NomadReader

_REWORDING = "serai.rewording"


def from_option(description: str, *, required: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    settings = "[env: NOMAD_TOKEN, NOMAD_CACERT and Nomad's others]"
    return option("from", "nomad_url", metavar="NOMAD_URL", required=required, help=f"{description}  {settings}")


@contextmanager
def reading(url: str) -> Iterator["NomadReader"]:
    from serai.nomad.api import NomadApi
    from serai.nomad.reader import NomadReader
    from serai.nomad.settings import NomadSettings

    with closing(NomadApi(NomadSettings.read(url, os.environ))) as api:
        yield NomadReader(api)


def with_client_or_nomad(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """As `with_client`, and adds `-from`. With that, the Client reads a copy of the Nomad, and can change nothing."""
    on_serai = with_client(function)

    @from_option("Answer for this Nomad, which is only read. It needs no serai cluster.")
    @functools.wraps(on_serai)
    def connected(nomad_url: str | None, **arguments: Any) -> int | None:
        if nomad_url is None:
            return on_serai(**arguments)
        from serai.client import client_on
        from serai.cluster.nomad_copy import NomadOperations

        if given := [name.replace("_", "-") for name in ClusterFlags._fields if arguments.pop(name)]:
            raise click.UsageError(
                f"-{given[0]} is for a serai cluster, and -from uses none: "
                "Nomad's token and CA go in NOMAD_TOKEN and NOMAD_CACERT."
            )
        namespace = arguments.pop("namespace") or os.environ.get("NOMAD_NAMESPACE") or "default"
        with reading(nomad_url) as reader, closing(NomadOperations(reader)) as operations:
            click.get_current_context().meta[_REWORDING] = operations.rewording.text
            try:
                return function(client_on(operations).in_namespace(namespace), **arguments)
            finally:
                _show_gaps(reader)

    return connected


def reworded(text: str) -> str:
    """The text, with the commands in it as they are to be typed for the Nomad that `-from` names, if it names one."""
    context = click.get_current_context(silent=True)
    reword: Callable[[str], str] = context.meta.get(_REWORDING, str) if context else str
    return reword(text)


def _show_gaps(reader: "NomadReader") -> None:
    if reader.left_out or reader.doubts:
        output.line(err=True)
        output.line("Warning: this answer rests on a part of the cluster, and may be wrong.", err=True)
    for gap in reader.left_out:
        output.line(f"  * Left out {gap}.", err=True)
    for doubt in reader.doubts:
        output.line(f"  * {capitalized(doubt)}.", err=True)
