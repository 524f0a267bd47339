"""`serai alloc status`."""

from collections.abc import Iterable
from contextlib import suppress

import click

from serai.client import Client, operations_of
from serai.model.allocation import Allocation, TaskState
from serai.model.problem import NotFoundError
from serai_workers.cli.alloc.service import address_of, show_checks
from serai_workers.cli.display import output
from serai_workers.cli.display.usage_table import show_usage
from serai_workers.cli.flags import command, json_switch, switch, verbose_switch, with_client


@command
@click.argument("allocation_id", metavar="ALLOCATION")
@switch("short", "Leave out the tasks' events.")
@verbose_switch
@json_switch
@with_client
def status(client: Client, allocation_id: str, short: bool, verbose: bool, as_json: bool) -> None:
    allocation = client.allocation(allocation_id)
    if as_json:
        output.print_json(allocation)
        return
    output.fields(_summary(allocation, verbose))
    if ports := allocation.claim.ports:
        output.heading("Allocation Addresses")
        mapped = [address_of(port.address, port.value) + f" -> {port.to}" * (port.to > 0) for port in ports]
        output.table(("Label", "Address"), zip((port.label for port in ports), mapped, strict=True))
    if devices := allocation.claim.devices:
        output.heading("Devices")
        output.table(("Task", "Device"), ((each.task, f"{each.name}[{each.id}]") for each in devices))
    if instances := [each for each in client.allocation_services(allocation.id) if each.checks]:
        output.heading("Service Checks")
        show_checks(instances, verbose)
    with suppress(NotFoundError):  # An api worker of an earlier release measures none.
        show_usage(operations_of(client).allocation_usage(allocation.id), of_job=False)
    for name, state in allocation.state.tasks.items():
        _show_task(name, state, short)


def _summary(allocation: Allocation, verbose: bool) -> Iterable[tuple[str, object]]:
    state, claim = allocation.state, allocation.claim
    yield "ID", allocation.id
    yield "Eval ID", output.short(allocation.eval_id, verbose)
    yield "Name", allocation.name
    yield "Node ID", output.short(allocation.node_id, verbose)
    yield "Node Name", allocation.node
    yield "Job ID", allocation.job_id
    yield "Job Version", allocation.job_version
    yield "Client Status", allocation.client_status
    yield "Client Description", state.description
    yield "Desired Status", allocation.desired_status
    yield "Desired Description", allocation.desired_description
    yield "Resources", f"{claim.cpu_mhz} MHz, {claim.memory_mb} MB memory, {claim.disk_mb} MB disk"
    yield "Created", output.ago(allocation.created_at)
    yield "Modified", output.ago(max(allocation.modified_at, state.modified_at))
    if allocation.deployment_id:
        yield "Deployment ID", output.short(allocation.deployment_id, verbose)
        yield "Deployment Health", {True: "healthy", False: "unhealthy", None: "unset"}[allocation.healthy]
    optional = {
        "Canary": allocation.canary,
        "Network Address": state.address,
        "Replaces Alloc ID": output.short(allocation.previous_id, verbose),
        "Replacement Alloc ID": output.short(allocation.next_id, verbose),
        "Preempted By": output.short(allocation.preempted_by, verbose),
    }
    yield from ((name, value) for name, value in optional.items() if value)


def _show_task(name: str, state: TaskState, short: bool) -> None:
    output.heading(f'Task "{name}" is "{state.state}"' + " (failed)" * state.failed)
    times = {"Started At": state.started_at, "Finished At": state.finished_at}
    output.fields([*((label, output.timestamp(at)) for label, at in times.items()), ("Total Restarts", state.restarts)])
    if state.events and not short:
        output.heading("Recent Events:")
        rows = ((output.timestamp(event.time), event.type, event.message) for event in reversed(state.events))
        output.table(("Time", "Type", "Description"), rows)
