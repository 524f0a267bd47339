"""The file of `job dispatch -each`, which has one run a line: JSON Lines, a JSON list, CSV, TSV or plain values."""

import csv
import io
import json
import shlex
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

import click

from serai.client.run_requests import FIELDS
from serai.model.job import Parameterized
from serai.model.problem import InputError, Problem
from serai_workers.cli.job.files import STDIN

MAX_BYTES = 32 << 20


class Item(NamedTuple):
    line: int
    """0 in a JSON list."""
    fields: Any


class _BadLineError(Exception):
    def __init__(self, line: int, message: str, hint: str = "") -> None:
        self.line, self.message, self.hint = line, message, hint


def name_of(path: str) -> str:
    return STDIN if path == "-" else path


def read_items(path: str, rules: Callable[[], Parameterized]) -> list[Item]:
    """The items for `dispatch_many`. `rules` is asked only for plain values, whose meaning depends on the job."""
    try:
        text, ending = _read(path), PurePath(path).suffix.lower()
        if ending in (".csv", ".tsv"):
            items = list(_table(text, "," if ending == ".csv" else "\t"))
        elif text.lstrip().startswith("["):
            items = [Item(0, _as_item(each)) for each in _json(text, 1)]
        elif text.lstrip().startswith("{"):
            items = [Item(number, _as_item(_json(line, number))) for number, line in _lines(text)]
        else:
            items = list(_plain(_lines(text), rules())) if text.strip() else []
        if not items:
            raise _BadLineError(0, "the file has no runs")
    except _BadLineError as error:
        raise InputError([Problem(error.message, name_of(path), error.line, hint=error.hint)]) from None
    return items


def _read(path: str) -> str:
    try:
        with click.open_file(path, "rb") as stream:
            data: bytes = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise _BadLineError(0, f"cannot read the file: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise _BadLineError(0, f"the file is larger than {MAX_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _BadLineError(
            data.count(b"\n", 0, error.start) + 1, "the file is not UTF-8 text", "save it as UTF-8"
        ) from None
    if "\0" in text:
        raise _BadLineError(text.count("\n", 0, text.index("\0")) + 1, "the file has a NUL byte", "save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _lines(text: str) -> list[tuple[int, str]]:
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def _json(text: str, first_line: int) -> Any:
    """Numbers stay as they are written, since meta is text."""
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        hint = "write one object a line, or one list of them"
        raise _BadLineError(first_line + error.lineno - 1, f"this is not JSON ({error.msg})", hint) from None
    except RecursionError:
        raise _BadLineError(first_line, "the JSON is nested too deeply") from None


def _as_item(value: Any) -> Any:
    """An object that has none of an item's fields is its meta."""
    return {"meta": value} if isinstance(value, dict) and value.keys().isdisjoint(FIELDS) else value


def _table(text: str, delimiter: str) -> Iterator[Item]:
    """The first row names meta keys. An empty cell leaves its key out."""
    reader, header = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True), None
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            if header is None:
                header = cells
                if len(set(filter(None, header))) < len(list(filter(None, header))):
                    raise _BadLineError(reader.line_num, "the header names a column twice")
            elif len(cells) < len(header) or any(cells[len(header) :]):
                raise _BadLineError(reader.line_num, f"the row has {len(cells)} cells, and the header {len(header)}")
            else:
                yield Item(
                    reader.line_num, {"meta": {key: cell for key, cell in zip(header, cells, strict=False) if cell}}
                )
    except csv.Error as error:
        raise _BadLineError(reader.line_num, f"the table cannot be read ({error})") from None


def _plain(lines: list[tuple[int, str]], rules: Parameterized) -> Iterator[Item]:
    """Pairs such as `size=2 file=a`, or else the one thing that a run of the job needs, or failing that, takes."""
    keys = (*rules.meta_required, *rules.meta_optional)
    if lines[0][1].startswith(tuple(f"{key}=" for key in keys)):
        yield from (Item(number, {"meta": _pairs(line, number)}) for number, line in lines)
        return
    needed: list[str | None] = [*rules.meta_required, *[None] * (rules.payload == "required")]
    takers = needed or list(rules.meta_optional) or [None] * (rules.payload != "forbidden")
    if len(takers) != 1:
        hint = 'write KEY=VALUE pairs, or JSON such as {"meta": {"file": "a"}}, or a .csv file with a header'
        raise _BadLineError(lines[0][0], "the job does not take just one value, so a plain one has no meaning", hint)
    for number, line in lines:
        yield Item(number, {"payload": line} if takers[0] is None else {"meta": {takers[0]: line}})


def _pairs(line: str, number: int) -> dict[str, str]:
    try:
        return dict(word.split("=", 1) for word in shlex.split(line))
    except ValueError:
        raise _BadLineError(number, "this is not KEY=VALUE pairs", "put quotes around a value with spaces") from None
