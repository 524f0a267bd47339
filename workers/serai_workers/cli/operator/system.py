"""`serai system`, `serai server members` and `serai agent-info`."""

from collections import Counter
from importlib.metadata import version

from serai.client import Client, operations_of
from serai.model.wording import counted, listed
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, ignored_switch, json_switch, with_client


@command
@json_switch
@with_client
def gc(client: Client, as_json: bool) -> None:
    """Delete dead jobs, finished evaluations, allocations and deployments, and down nodes now, whatever their age.

    The results of batch jobs stay, and so do jobs with a tag and jobs whose tasks are still stopping.
    """
    collected = client.collect_garbage()
    if as_json:
        output.print_json(collected)
    elif counts := [counted(count, kind.removesuffix("s")) for kind, count in collected if count]:
        output.line(f"Deleted {listed(counts, most=len(counts))}.")
    else:
        output.line("There was nothing to delete.")


@command
@with_client
def reconcile_summaries(client: Client) -> None:
    """Have every job planned again, which counts its summary anew. `serai fsck` checks the other indexes."""
    output.line(f"Queued {counted(client.reconcile_summaries(), 'job')} to have their summaries counted again.")


@command
@ignored_switch("verbose", "a member has no tags")
@json_switch
@with_client
def members(client: Client, as_json: bool) -> None:
    """List the api workers, validators, placement workers and keepers that are running. None of them leads."""
    found = client.members()
    if as_json:
        output.print_json(found)
    elif found:
        output.table(("Name", "Role", "Status"), ((each.name, each.role, "alive") for each in found))
    else:
        output.line("No worker is running")


@command
@json_switch
@with_client
def agent_info(client: Client, as_json: bool) -> None:
    """Show which cluster this command reaches, its index, and how many workers of each kind run."""
    cluster, roles = operations_of(client), Counter(each.role for each in client.members())
    facts = {"version": version("serai"), "address": cluster.address, "index": cluster.index()}
    facts |= {f"{role}_workers": roles[role] for role in ("api", "validator", "placement", "keeper")}
    if as_json:
        output.print_json(facts)
    else:
        output.fields(facts.items())
