"""`serai alloc restart`, `serai alloc signal` and `serai alloc stop`."""

import time

import click

from serai.client import Client
from serai.model.commands import command_line
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, option, switch, verbose_switch, with_client

STOP_TIMEOUT_S = 10


@command
@click.argument("allocation_id", metavar="ALLOCATION")
@click.argument("task", default="")
@option("task", "named_task", default="", help="Restart only this task.")
@switch("all-tasks", "Also run again the tasks that have ended, such as prestart tasks.")
@verbose_switch
@with_client
def restart(client: Client, allocation_id: str, task: str, named_task: str, all_tasks: bool, verbose: bool) -> None:
    allocation = client.allocation(allocation_id)
    client.restart_allocation(allocation.id, named_task or task, all_tasks=all_tasks)
    output.line(f'Allocation "{output.short(allocation.id, verbose)}" is restarting')


@command
@click.argument("allocation_id", metavar="ALLOCATION")
@click.argument("task", default="")
@option("s", "name", default="SIGKILL", show_default=True, metavar="SIGNAL", help="The signal to send.")
@option("task", "named_task", default="", help="Signal only this task.")
@verbose_switch
@with_client
def signal(client: Client, allocation_id: str, task: str, name: str, named_task: str, verbose: bool) -> None:
    allocation = client.allocation(allocation_id)
    client.signal_allocation(allocation.id, name, named_task or task)
    output.line(f'Allocation "{output.short(allocation.id, verbose)}" was sent {name.upper()}')


@command
@click.argument("allocation_id", metavar="ALLOCATION")
@switch("detach", "Return at once, without waiting to hear of the replacement.")
@verbose_switch
@with_client
def stop(client: Client, allocation_id: str, detach: bool, verbose: bool) -> None:
    allocation = client.allocation(allocation_id)
    shown = output.short(allocation.id, verbose)
    if allocation.desired_status != "run":
        output.line(f'Allocation "{shown}" has already been stopped')
        return
    client.stop_allocation(allocation.id)
    deadline = time.monotonic() + (0 if detach else STOP_TIMEOUT_S)
    while allocation.desired_status == "run" and time.monotonic() < deadline:
        time.sleep(0.05)
        allocation = client.allocation(allocation.id)
    if allocation.desired_status == "run":
        output.line(f'Allocation "{shown}" will be stopped and replaced when a placement worker takes the request')
    elif replacement := [each for each in client.allocations(allocation.job_id) if each.previous_id == allocation.id]:
        new = replacement[-1]
        output.line(
            f'Allocation "{shown}" is stopping; "{output.short(new.id, verbose)}" on node "{new.node}" replaces it'
        )
    else:
        status = command_line("job status", allocation.job_id, namespace=allocation.namespace)
        output.line(f'Allocation "{shown}" is stopping; see `{status}` for its replacement')
