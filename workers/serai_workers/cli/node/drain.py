"""`serai node drain`."""

import time

import click

from serai.client import Client, operations_of
from serai.model.allocation import Allocation
from serai.model.node import Node
from serai.model.problem import SeraiError, UnavailableError
from serai.model.rehearsal import Scenario
from serai.scheduling.reconcile.drain import remaining
from serai_workers.cli.display import output
from serai_workers.cli.display.rehearsal import HARM, show_rehearsal
from serai_workers.cli.flags import command, json_switch, switch, with_client
from serai_workers.cli.node.drain_flags import DrainFlags, drain_flags
from serai_workers.cli.node.lookup import node_argument, node_name_or_id

MOST_WARNINGS = 10
POLL_S = 0.25
WORKER_TIMEOUT_S = 10


@command
@node_argument
@switch("enable", "Start to drain the node.")
@switch("disable", "End the drain.")
@switch("monitor", "Follow a drain that is under way.")
@switch("dry-run", "Show what the drain would do, and change nothing. Exits with 2 if it would do harm.")
@switch("safe", "Refuse, with exit code 2, a drain that would leave a job short of copies, or evict one.")
@drain_flags
@switch("keep-ineligible", "With -disable: keep new allocations off the node.")
@switch("detach", "Return at once.")
@switch("yes", "Accepted for Nomad's scripts; serai asks no question.")
@json_switch
@with_client
def drain(
    client: Client,
    node: str | None,
    this_machine: bool,
    data_dir: str | None,
    enable: bool,
    disable: bool,
    monitor: bool,
    dry_run: bool,
    safe: bool,
    how: DrainFlags,
    keep_ineligible: bool,
    detach: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Move a node's allocations elsewhere, at the pace of each group's migrate block. The node ends ineligible.

    A drain is rehearsed first, and warns of any job that it would harm.
    """
    if (dry_run or safe) and (disable or monitor):
        raise click.UsageError("-dry-run and -safe go with -enable.")
    enable |= dry_run
    if enable + disable + monitor != 1:
        raise click.UsageError("Give one of -enable, -disable and -monitor.")
    if not enable and how.given:
        raise click.UsageError("-deadline, -no-deadline, -force and -ignore-system go with -enable.")
    if keep_ineligible and not disable:
        raise click.UsageError("-keep-ineligible goes with -disable.")
    found = client.node(node_name_or_id(node, this_machine, data_dir))
    scenario = Scenario(drain=(found.id,), deadline_s=how.deadline_s, ignore_system_jobs=how.ignore_system)
    if dry_run:
        return show_rehearsal(operations_of(client).rehearse(scenario), as_json=as_json)
    if enable and not _may_start(client, found, scenario, safe, as_json):
        return HARM
    before = client.node_allocations(found.id)
    if enable:
        found = client.drain(found.id, deadline_s=how.deadline_s, ignore_system_jobs=how.ignore_system)
        _say(f'Node "{found.id}" drain strategy set', as_json)
    elif disable:
        found = client.end_drain(found.id, eligible=not keep_ineligible)
        _say(f'Node "{found.id}" drain strategy unset', as_json)
    elif not found.drain:
        _say(f'Node "{found.id}" is not draining', as_json)
    completed = True
    if found.drain and not detach:
        _say("Ctrl-C to stop monitoring: will not cancel the node drain", as_json)
        found, completed = _follow(client, found, before, as_json)
    if as_json:
        output.print_json(found)
    return 0 if completed else 1


def _may_start(client: Client, node: Node, scenario: Scenario, safe: bool, as_json: bool) -> bool:
    """Rehearses the drain, and warns of its harm. Only with `safe` does harm, or a failure to rehearse, stop it."""
    try:
        rehearsal = operations_of(client).rehearse(scenario)
    except SeraiError as error:
        if safe:
            raise
        output.line(f"Warning: The drain could not be rehearsed: {error}", err=True)
        return True
    for harm in rehearsal.harms(MOST_WARNINGS):
        output.line(f"Warning: {harm}", err=True)
    if not rehearsal.harmful:
        return True
    if safe:
        output.line(f'Node "{node.name}" was not drained. -dry-run shows every move.', err=True)
        if as_json:
            output.print_json(rehearsal)
    else:
        output.line(f"The drain starts all the same. To end it: serai node drain -disable {node.id[:8]}", err=True)
    return not safe


def _follow(client: Client, node: Node, before: list[Allocation], as_json: bool) -> tuple[Node, bool]:
    """Prints the drain's progress until it is over. Returns the node, and whether the drain was completed."""
    strategy, fault = node.drain, ""
    seen = {allocation.id: allocation for allocation in before}
    workers_seen_at = time.monotonic()
    while True:
        node = client.node(node.id)
        strategy = node.drain or strategy
        allocations = client.node_allocations(node.id)
        for allocation in allocations:
            old, seen[allocation.id] = seen.get(allocation.id, allocation), allocation
            if old.desired_status == "run" != allocation.desired_status:
                _say(f'Alloc "{allocation.id}" draining', as_json)
            if old.client_status != allocation.client_status:
                _say(f'Alloc "{allocation.id}" status {old.client_status} -> {allocation.client_status}', as_json)
        left = remaining(node.changed(drain=strategy), allocations)
        if not node.drain and any(allocation.live for allocation in left):
            _say(f'Drain of node "{node.id}" was canceled', as_json)
            return node, False
        if not (node.drain or left):
            _say(f'Drain complete for node "{node.id}"', as_json)
            if node.lost and node.expects_runner:
                _say("The node is lost, so nothing confirms that its tasks have stopped", as_json)
            return node, True
        if (left or node.detached) and node.runner_trouble and not node.lost and node.fault != fault:
            fault = node.fault
            _say(f"The drain waits for the node's tasks to stop, but {fault}", as_json)
        missing = [name for name in operations_of(client).queues_without_workers() if name != "validator"]
        if not missing:
            workers_seen_at = time.monotonic()
        elif time.monotonic() - workers_seen_at > WORKER_TIMEOUT_S:
            raise UnavailableError(f"The drain is set, but no {missing[0]} is running: `serai worker {missing[0]}`.")
        time.sleep(POLL_S)


def _say(text: str, as_json: bool) -> None:
    output.line(f"{output.timestamp(time.time())}: {text}", err=as_json)
