"""What the commands that take a pool file share, and `serai pool render`, which needs no Redis."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from serai.model.problem import NotFoundError, Problem, SeraiError
from serai.poolfile import parse_pools, read_variables
from serai.poolfile import render as forms
from serai.poolfile.read import MAX_BYTES
from serai_workers.cli import output
from serai_workers.cli.flags import F, command, json_switch, option


def file_flags(function: F) -> F:
    var = option("var", "assignments", multiple=True, metavar="NAME=VALUE", help="Set a variable of a .tf file.")
    var_file = option("var-file", "var_files", multiple=True, metavar="FILE", help="Set them from a .tfvars file.")
    return click.argument("file")(var(var_file(function)))


def source_of(file: str) -> str | Path:
    if file != "-":
        return Path(file)
    try:
        # The line end marks it as text, where one word alone would be taken for a path.
        return click.get_text_stream("stdin", encoding="utf-8").read(MAX_BYTES) + "\n"
    except UnicodeDecodeError:
        raise SeraiError("Standard input is not UTF-8 text.") from None


def variables_of(assignments: Sequence[str], var_files: Sequence[str]) -> dict[str, object]:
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
@file_flags
@option(
    "format",
    "form",
    type=click.Choice(["sysctl.d", "gke", "json"], case_sensitive=False),
    default="sysctl.d",
    help="A file for /etc/sysctl.d (the default), a GKE node system config, or JSON.",
)
@option("pool", "name", metavar="NAME", help="Only this pool, which can be the built-in `default`.")
@json_switch
def render(
    file: str, assignments: Sequence[str], var_files: Sequence[str], form: str, name: str | None, as_json: bool
) -> None:
    """Print the effective settings of each pool in FILE. It needs no Redis."""
    read = parse_pools(source_of(file), variables=variables_of(assignments, var_files))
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
