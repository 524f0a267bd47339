"""`serai var get` and `serai var list`."""

from urllib.parse import unquote

import click

from serai.client import Client
from serai.model.problem import NotFoundError
from serai.model.variable_json import page_key, variable_json
from serai_workers.cli.display import output
from serai_workers.cli.filtering import filter_option, passing
from serai_workers.cli.flags import command, option, with_client
from serai_workers.cli.var import forms
from serai_workers.cli.var.arguments import clean_path


@command
@click.argument("path", metavar="VARIABLE")
@option("item", metavar="KEY", help="Print this item's value alone, with no newline after it.")
@forms.output_flags("table", "hcl", "none")
@with_client
def get(client: Client, path: str, item: str | None, out: str | None, template: str | None, as_json: bool) -> None:
    """Print the variable with that path, and its items."""
    form = forms.chosen(out, template, as_json, "table")
    variable = client.variable(clean_path(path))
    if item is None:
        forms.show(variable, form, template)
    elif item in variable.items:
        click.echo(variable.items[item].encode(), nl=False)
    else:
        raise NotFoundError(f'The variable "{variable.path}" has no item "{item}".')


@command
@click.argument("prefix", metavar="[PREFIX]", default="")
@filter_option
@option("per-page", type=click.IntRange(0), default=0, metavar="N", help="List at most this many.")
@option("page-token", default="", metavar="TOKEN", help="Start where the page before ended.")
@forms.output_flags("table", "terse")
@with_client
def list_variables(
    client: Client,
    prefix: str,
    expression: str,
    per_page: int,
    page_token: str,
    out: str | None,
    template: str | None,
    as_json: bool,
) -> None:
    """List the variables whose path starts with PREFIX, and that the token may list."""
    form = forms.chosen(out, template, as_json, "table")
    listed = passing(expression, client.variables(prefix))
    found = sorted((each for each in listed if page_key(each) >= unquote(page_token)), key=page_key)
    shown = found[: per_page or None]
    next_token = page_key(found[len(shown)]) if len(found) > len(shown) else ""
    shapes = list(map(variable_json, shown))
    if form == "json":
        output.print_json({"Data": shapes, "QueryMeta": {"NextToken": next_token}} if per_page else shapes)
        return
    if template:
        forms.show_through(template, shapes)
    elif form == "terse":
        width = max((len(each.namespace) for each in shown), default=0)
        for each in shown:
            output.line(f"{each.namespace:<{width}}  {each.path}" if client.namespace == "*" else each.path)
    elif shown:
        rows = [(each.namespace, each.path, output.timestamp(each.modified_at)) for each in shown]
        output.table(("Namespace", "Path", "Last Updated"), rows)
    else:
        output.line("No matching variables found")
    if next_token:
        output.line(f"Next page token: {next_token}", err=True)
