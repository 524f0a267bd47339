"""Printing in Nomad's layout. Names come from users, so none reaches the terminal with its control characters."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click

from serai.model.figures import duration as duration

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(value: object) -> str:
    """The value as one line, with its control characters escaped."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def line(text: str = "", *, err: bool = False) -> None:
    click.echo(clean(text), err=err)


def heading(text: str) -> None:
    click.echo("\n" + click.style(clean(text), bold=True))


def _cell(value: object) -> str:
    return "<none>" if value is None or value == "" else clean(value)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Prints aligned lines of `key = value`."""
    cells = [(clean(key), _cell(value)) for key, value in pairs]
    width = max((len(key) for key, _ in cells), default=0)
    for key, value in cells:
        click.echo(f"{key:<{width}} = {value}")


def print_json(value: object) -> None:
    """Prints the value as indented JSON. It may hold models and dataclasses."""
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(value), indent=2))


def short(identifier: str | None, verbose: bool = False) -> str:
    return (identifier or "") if verbose else (identifier or "")[:8]


def timestamp(seconds: float | None) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds else "N/A"


def ago(seconds: float | None) -> str:
    return f"{duration(time.time() - seconds)} ago" if seconds else "N/A"


def from_now(seconds: float) -> str:
    return f"{timestamp(seconds)} ({duration(seconds - time.time())} from now)"
