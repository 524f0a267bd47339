"""`serai status` and `serai search`."""

from contextlib import suppress

import click

from serai.client import Client
from serai.model.problem import NotFoundError, SeraiError
from serai.model.search import CONTEXTS, Context, Match
from serai_workers.cli.commands import command_named
from serai_workers.cli.display import output
from serai_workers.cli.flags import ClusterFlags, command, json_switch, option, switch, verbose_switch, with_client

MAX_LISTED_MATCHES = 10

# For each kind of record: what it is called, and the command that shows one. A variable's would print secrets.
_SHOWN_BY = {
    "jobs": ("job", "job status"),
    "allocs": ("allocation", "alloc status"),
    "evals": ("evaluation", "eval status"),
    "deployment": ("deployment", "deployment status"),
    "nodes": ("node", "node status"),
    "host_volumes": ("volume", "volume status"),
    "node_pools": ("pool", "pool status"),
    "namespaces": ("namespace", "namespace status"),
}


@command
@click.argument("text", metavar="[ID]", required=False)
@verbose_switch
@json_switch
@with_client
def status(client: Client, text: str | None, verbose: bool, as_json: bool) -> int | None:
    """Show the job, allocation, evaluation, deployment, node, volume, pool or namespace whose ID starts with this.

    A node's name will do too. Without ID, list the jobs.
    """
    context = click.get_current_context()
    found = _only_match(client, text) if text else None
    target = command_named(_SHOWN_BY[found.kind][1] if found else "job status")
    given = {name: context.params[name] for name in (*ClusterFlags._fields, "namespace")}
    given |= {"verbose": verbose, "as_json": as_json}
    if found:
        argument = next(each for each in target.params if isinstance(each, click.Argument))
        given[str(argument.name)] = found.name
        given["namespace"] = found.scope[0] if found.scope else given["namespace"]
    taken = {each.name for each in target.params}
    code: int | None = context.invoke(target, **{name: value for name, value in given.items() if name in taken})
    return code


def _only_match(client: Client, text: str) -> Match:
    found = [each for each in client.search(text).matches if each.kind in _SHOWN_BY]
    exact = [each for each in found if each.name == text]
    # A job comes first, since a pool or a namespace often has the name of the job that it is for.
    found = [each for each in exact if each.kind == "jobs"] or exact or _node_named(client, text) or found
    if not found:
        # These IDs are unique across namespaces, and their own commands find them in any.
        everywhere = client.in_namespace("*").search(text).matches
        found = [each for each in everywhere if each.kind in ("allocs", "evals", "deployment")]
    if not found:
        raise NotFoundError(f'Nothing has an ID that starts with "{text}". `serai search` looks inside names.')
    if len(found) > 1:
        names = [f"{_SHOWN_BY[each.kind][0]} {each.name}" for each in found[:MAX_LISTED_MATCHES]]
        more = ", ..." * (len(found) > MAX_LISTED_MATCHES)
        raise SeraiError(f'Several IDs start with "{text}": {", ".join(names)}{more}')
    return found[0]


def _node_named(client: Client, name: str) -> list[Match]:
    with suppress(SeraiError):
        if (node := client.node(name)).name == name:
            return [Match(kind="nodes", name=node.id)]
    return []


@command
@click.argument("text")
@option("context", type=click.Choice(CONTEXTS), help="Search only this kind of record.")
@switch("prefix", "Match the start of IDs, and not a part of names.")
@json_switch
@with_client
def search(client: Client, text: str, context: Context | None, prefix: bool, as_json: bool) -> int:
    """Find the jobs, groups, tasks, services, images, allocations, nodes and variables whose name has TEXT.

    Letter case does not matter. Exits 1 if nothing matches.
    """
    found = client.search(text, context=context, fuzzy=not prefix)
    if as_json:
        output.print_json(found)
    elif found.matches:
        output.table(("Kind", "Name", "In"), ((each.kind, each.name, " > ".join(each.scope)) for each in found.matches))
    else:
        output.line("No matches found")
    if cut := [name for name, truncated in found.truncated.items() if truncated]:
        output.line(f"There are more in {', '.join(cut)}: give a longer text.", err=True)
    return int(not found.matches)
