"""`serai pool list`, `status`, `nodes` and `jobs`."""

from collections.abc import Iterable, Iterator, Sequence

import click

from serai.client import Client
from serai.model.pool import ALL
from serai.pools.progress import rollout_progress
from serai.pools.status import NodeStatus, PoolStatus, SysctlDrift
from serai_workers.cli.display import output
from serai_workers.cli.filtering import filter_option, passing
from serai_workers.cli.flags import command, json_switch, verbose_switch, with_client

MAX_NAMES = 8
MAX_ROWS = 25


def join_names(names: Sequence[str], verbose: bool = False) -> str:
    shown = names if verbose else names[:MAX_NAMES]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(shown) < len(names) else "")


def show_sysctl_drift(findings: Iterable[SysctlDrift]) -> None:
    rows = (
        (each.node, each.pool, each.key, each.wanted, each.found, ": ".join(filter(None, (each.state, each.detail))))
        for each in findings
    )
    output.table(("Node", "Pool", "Sysctl", "Wanted", "Found", "State"), rows)


def _matching(status: PoolStatus) -> str:
    return f"{sum(node.matches for node in status.nodes)}/{len(status.nodes)}"


def _rollout(status: PoolStatus) -> str:
    progress = rollout_progress(status)
    return progress.summary if progress else ""


def _settings(status: PoolStatus) -> Iterator[tuple[str, str, str, str, str]]:
    pool = status.pool
    if tuning := pool.tuning:
        for key, setting in tuning.sysctls.items():
            differing = sum(any(f.key == key and f.state != "put back" for f in node.findings) for node in status.nodes)
            yield "sysctl", key, setting.value, setting.source, f"{len(status.nodes) - differing}/{len(status.nodes)}"
        kinds = {"label": tuning.labels, "metadata": tuning.metadata, "tag": tuning.tags, "taint": tuning.taints}
        for kind, settings in kinds.items():
            for key, setting in settings.items():
                yield kind, "meta.tags" if kind == "tag" else f"meta.{key}", setting.value, setting.source, "-"
    for key, value in pool.profile.meta.items() if pool.profile else ():
        yield "meta", f"meta.{key}", value, "node_pool block", "-"


def _show_nodes(nodes: Sequence[NodeStatus], verbose: bool) -> None:
    rows = (
        (output.short(n.node_id, verbose), n.node, n.status, "applies" if n.applies else "only reports", n.matches)
        for n in nodes
    )
    output.table(("ID", "Name", "Status", "Sysctls", "Matches"), rows)


def _show(status: PoolStatus, verbose: bool) -> None:
    pool, progress = status.pool, rollout_progress(status)
    output.fields(
        [
            ("Name", pool.name),
            ("Description", pool.description),
            ("Files", ", ".join(part.file for part in (pool.tuning, pool.profile) if part and part.file)),
            ("Scheduler Algorithm", pool.algorithm),
            ("Rollout", progress and progress.summary),
            *(("Because", reason) for reason in (progress.reasons if progress else ())),
            ("Matching Nodes", _matching(status)),
        ]
    )
    if settings := list(_settings(status)):
        output.heading("Settings")
        output.table(("Kind", "Key", "Value", "From", "Matching"), settings)
    if not status.nodes:
        return
    nodes = sorted(status.nodes, key=lambda node: (all(f.state != "failed" for f in node.findings), not node.findings))
    shown = nodes if verbose else nodes[:MAX_ROWS]
    output.heading("Nodes")
    _show_nodes(shown, verbose)
    if len(shown) < len(nodes):
        output.line(f"... and {len(nodes) - len(shown)} more; -verbose shows all")
    if findings := [finding for node in shown for finding in node.findings]:
        output.heading("Differences")
        show_sysctl_drift(findings)


@command
@click.argument("name", metavar="[POOL]", required=False)
@verbose_switch
@json_switch
@with_client
def status(client: Client, name: str | None, verbose: bool, as_json: bool) -> None:
    """Show where each setting of a pool comes from, and which nodes match. Without POOL, every pool."""
    found = [client.pool(name)] if name else client.pools()
    if as_json:
        output.print_json(found[0] if name else found)
        return
    for position, each in enumerate(found):
        if position:
            output.line()
        _show(each, verbose)


@command
@filter_option
@json_switch
@with_client
def list_pools(client: Client, expression: str, as_json: bool) -> None:
    found = passing(expression, client.pools(), lambda each: each.pool)
    if as_json:
        output.print_json([each.pool for each in found])
        return
    rows = ((s.pool.name, s.pool.description, len(s.pool.sysctls), _matching(s), _rollout(s)) for s in found)
    output.table(("Name", "Description", "Sysctls", "Matching Nodes", "Rollout"), rows)


@command
@click.argument("name", metavar="POOL")
@filter_option
@verbose_switch
@json_switch
@with_client
def nodes(client: Client, name: str, expression: str, verbose: bool, as_json: bool) -> None:
    found = [node for each in (client.pools() if name == ALL else [client.pool(name)]) for node in each.nodes]
    if expression:
        members = {each.node_id for each in found}
        matching = {node.id for node in passing(expression, (node for node in client.nodes() if node.id in members))}
        found = [each for each in found if each.node_id in matching]
    if as_json:
        output.print_json(found)
    else:
        _show_nodes(found, verbose)


@command
@click.argument("name", metavar="POOL")
@filter_option
@json_switch
@with_client
def jobs(client: Client, name: str, expression: str, as_json: bool) -> None:
    found = [each for each in client.jobs() if (each.stored.job.node_pool or "default") == name]
    if not found and name != ALL:
        client.pool(name)  # A misspelt name is an error, and not an empty list.
    found = passing(expression, found)
    if as_json:
        output.print_json(found)
        return
    rows = ((each.stored.job.id, each.stored.job.type, each.stored.job.priority, each.state.status) for each in found)
    output.table(("ID", "Type", "Priority", "Status"), rows)
