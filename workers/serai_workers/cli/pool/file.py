"""What the commands that take a pool file share, and `serai pool render`, which needs no Redis."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from serai.model.problem import InputError, NotFoundError, Problem, SeraiError
from serai.poolfile import parse_pools, read_variables
from serai.poolfile import render as forms
from serai.poolfile.read import MAX_BYTES
from serai_workers.cli.display import output
from serai_workers.cli.display.problems import show_problems
from serai_workers.cli.flags import command, json_switch, option


def pool_file(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds FILE, `-var` and `-var-file`, passes `source` and `variables`, and shows a refusal as a compiler would."""

    @click.argument("file")
    @option("var", "assignments", multiple=True, metavar="NAME=VALUE", help="Set a variable of a .tf file.")
    @option("var-file", "var_files", multiple=True, metavar="FILE", help="Set them from a .tfvars file.")
    @functools.wraps(function)
    def with_file(file: str, assignments: Sequence[str], var_files: Sequence[str], **arguments: Any) -> int | None:
        source = pool_source(file)
        try:
            return function(source=source, variables=pool_variables(assignments, var_files), **arguments)
        except InputError as error:
            show_problems(error.problems, _texts(source))
            return 1

    return with_file


def _texts(source: str | Path) -> dict[str, str]:
    if isinstance(source, str):
        return {"": source}
    with suppress(OSError):
        if source.is_file() and source.stat().st_size <= MAX_BYTES:
            return {str(source): source.read_text(encoding="utf-8", errors="replace")}
    return {}


def pool_source(file: str) -> str | Path:
    if file != "-":
        return Path(file)
    try:
        # The line end marks it as text, where one word alone would be taken for a path.
        return f"{click.open_file('-', encoding='utf-8').read(MAX_BYTES)}\n"
    except UnicodeDecodeError:
        raise SeraiError("Standard input is not UTF-8 text.") from None


def pool_variables(assignments: Sequence[str], var_files: Sequence[str]) -> dict[str, object]:
    variables: dict[str, object] = {}
    for file in var_files:
        variables |= read_variables(Path(file))
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise SeraiError(f'-var takes NAME=VALUE, not "{assignment}".')
        variables[name] = value
    return variables


def warn(warnings: Iterable[Problem]) -> None:
    for warning in warnings:
        output.line(f"Warning: {warning}", err=True)


@command
@pool_file
@option(
    "format",
    "form",
    type=click.Choice(["sysctl.d", "gke", "json"], case_sensitive=False),
    default="sysctl.d",
    help="A file for /etc/sysctl.d (the default), a GKE node system config, or JSON.",
)
@option("pool", "name", metavar="NAME", help="Only this pool, which can be the built-in `default`.")
@json_switch
def render(source: str | Path, variables: dict[str, object], form: str, name: str | None, as_json: bool) -> None:
    """Print the effective settings of each pool in FILE. It needs no Redis."""
    read = parse_pools(source, variables=variables)
    warn(read.warnings)
    pools = read.pools if name is None else [pool for pool in read.covered if pool.name == name]
    if name is not None and not pools:
        raise NotFoundError(f'The file has no pool "{name}", but {", ".join(pool.name for pool in read.covered)}.')
    if as_json or form == "json":
        output.print_json(forms.as_data(pools))
    elif form == "gke":
        click.echo("---\n".join(map(forms.as_gke_config, pools)), nl=False)
    else:
        click.echo("\n".join(map(forms.as_sysctl_conf, pools)), nl=False)
        if len(pools) > 1:
            output.line("Each pool needs a file of its own: choose one with -pool NAME.", err=True)
