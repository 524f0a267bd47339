"""`serai pool plan`, `apply` and `delete`."""

from collections import defaultdict
from pathlib import Path

import click

from serai.client import Client
from serai.model.pool import DEFAULT, SysctlRollout
from serai.model.problem import PermissionDeniedError
from serai.model.wording import counted
from serai.pools.plan import Difference, NodePlan, PoolChange
from serai.pools.progress import rollout_progress
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, json_switch, option, switch, verbose_switch, with_client
from serai_workers.cli.pool.file import pool_file, warn
from serai_workers.cli.pool.status import join_names, show_sysctl_drift

HALTED = 2

_PLAN_VERBS = {
    "create": "will be created",
    "update": "will change",
    "retry": "will roll out again",
    "none": "is unchanged",
}
_APPLY_VERBS = {"create": "created", "update": "updated", "retry": "rolls out again", "none": "unchanged"}


def _difference(change: Difference) -> str:
    old, new = ("<unset>" if value is None else f'"{value}"' for value in (change.old, change.new))
    if change.old is None:
        text = f"+ {change.key}: {new}"
    elif change.new is None:
        text = f"- {change.key}: {old}"
    else:
        text = f"~ {change.key}: {old} -> {new}"
    return f"{text} ({change.note})" if change.note else text


def _show(pool: PoolChange, verbs: dict[str, str], verbose: bool = False) -> None:
    if pool.pool == DEFAULT and pool.action == "none" and not pool.nodes:
        return
    output.line(f'Pool "{pool.pool}" {verbs[pool.action]}')
    for change in pool.changes:
        output.line(f"  {_difference(change)}")
    alike: dict[tuple[bool, tuple[Difference, ...]], list[NodePlan]] = defaultdict(list)
    for node in pool.nodes:
        alike[node.applies, tuple(node.changes)].append(node)
    for (applies, changes), nodes in alike.items():
        report_only = not applies and any(change.key.startswith("sysctl.") for change in changes)
        remark = " (not opted in: sysctls are only reported, and will show as drift)" if report_only else ""
        output.line(f"  On {join_names([node.node for node in nodes], verbose)}{remark}:")
        for change in changes:
            output.line(f"    {_difference(change)}")


@command
@pool_file
@verbose_switch
@json_switch
@with_client
def plan(client: Client, source: str | Path, variables: dict[str, object], verbose: bool, as_json: bool) -> None:
    """Show what FILE would change, for each pool and node."""
    found = client.plan_pools(source, variables=variables)
    warn(found.warnings)
    if as_json:
        output.print_json(found)
        return
    for pool in found.pools:
        _show(pool, _PLAN_VERBS, verbose)
    if all(pool.action == "none" for pool in found.pools):
        output.line("No changes.")


@command
@pool_file
@option("max-parallel", type=click.IntRange(min=1), help="Nodes at a time. Default: 3, or 5% of a larger pool.")
@switch("detach", "Return once the file is stored, and do not wait for the rollouts.")
@json_switch
@with_client
def apply(
    client: Client,
    source: str | Path,
    variables: dict[str, object],
    max_parallel: int | None,
    detach: bool,
    as_json: bool,
) -> int:
    """Store the pools of FILE, and roll their sysctls out.

    FILE is a .tfvars, .tfvars.json or .tf file, a Nomad node_pool file, or - for standard input.
    Exits 1 if it was refused, and 2 if it was stored but a rollout halted. Applying it again resumes that.
    """
    done = client.apply_pools(source, variables=variables, max_parallel=max_parallel)
    warn(done.warnings)
    for pool in () if as_json else done.pools:
        _show(pool, _APPLY_VERBS)
    ends: dict[str, SysctlRollout] = {}
    rolled = {pool.pool for pool in done.pools if any(each.key.startswith("sysctl.") for each in pool.changes)}
    for rollout in () if detach else client.follow_rollouts(pool.pool for pool in done.pools):
        ends[rollout.pool] = rollout
        if not as_json and rollout.batch and rollout.status == "running":
            rolled.add(rollout.pool)
            output.line(f'==> Pool "{rollout.pool}": applying on {_batch_of(client, rollout)}')
    if as_json:
        output.print_json({"pools": done.pools, "rollouts": ends})
    elif ends:
        _show_rollout_ends(client, ends, rolled)
    return HALTED if any(rollout.status == "halted" for rollout in ends.values()) else 0


def _batch_of(client: Client, rollout: SysctlRollout) -> str:
    try:
        return join_names([client.node(node_id).name for node_id in rollout.batch])
    except PermissionDeniedError:
        return counted(len(rollout.batch), "node")


def _show_rollout_ends(client: Client, ends: dict[str, SysctlRollout], rolled: set[str]) -> None:
    for status in client.pools():
        name = status.pool.name
        if name not in ends:
            continue
        if ends[name].status == "halted":
            output.line(f'==> Pool "{name}": rollout halted at {ends[name].description}')
        elif name in rolled and status.nodes and (progress := rollout_progress(status)):
            output.line(f'==> Pool "{name}": {"rollout " * (progress.state == "complete")}{progress.summary}')
            for reason in progress.reasons:
                output.line(f"    {reason}")
        if failed := [each for node in status.nodes for each in node.findings if each.state == "failed"]:
            show_sysctl_drift(failed)
        if report_only := [node.node for node in status.nodes if not node.applies and not node.matches]:
            output.line(
                f'==> Pool "{name}": sysctls differ on {join_names(report_only)}, where SERAI_APPLY_SYSCTLS is off'
            )


@command
@click.argument("name", metavar="POOL")
@switch("force", "Even if it has nodes. They lose its meta and taints, and restore their sysctls.")
@json_switch
@with_client
def delete(client: Client, name: str, force: bool, as_json: bool) -> None:
    """Delete POOL."""
    client.delete_pool(name, force=force)
    if as_json:
        output.print_json({"deleted": name})
    else:
        output.line(f'Pool "{name}" deleted')
