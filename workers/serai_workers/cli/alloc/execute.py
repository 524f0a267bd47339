"""`serai alloc exec` and `serai job action`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click

from serai.client import Client
from serai.model.commands import command_line
from serai.model.problem import NotFoundError
from serai_workers.cli.alloc.lookup import find_allocation
from serai_workers.cli.alloc.terminal import attach
from serai_workers.cli.display import output
from serai_workers.cli.flags import Command, Toggle, command, option, switch, toggle, with_client
from serai_workers.cli.job.lookup import find_job

F = TypeVar("F", bound=Callable[..., Any])


def _escape_byte(context: click.Context, parameter: click.Parameter, given: str) -> bytes:
    if given != "none" and not (len(given) == 1 and given.isascii()):
        raise click.BadParameter("give one ASCII character, or none.")
    return b"" if given == "none" else given.encode()


def _session_flags(function: F) -> F:
    for flag in (
        option(
            "e",
            "escape",
            default="~",
            metavar="CHARACTER",
            callback=_escape_byte,
            help="On a terminal, this and a dot at the start of a line end the command. `none` turns that off.",
        ),
        option(
            "t",
            "terminal",
            cls=Toggle,
            type=bool,
            metavar="BOOL",
            help="Give the command a terminal. By default it gets one if standard input and output are one.",
        ),
        toggle("i", "Pass standard input on.", "with_input"),
        option("task", default="", help="The task; needed where several could be meant."),
    ):
        function = flag(function)
    return function


@click.command(cls=Command, context_settings={"allow_interspersed_args": False})
@click.argument("allocation_id", metavar="ALLOCATION")
@click.argument("argv", metavar="COMMAND [ARGUMENT]...", nargs=-1, required=True)
@switch("job", "Take a job's ID, and use its newest running allocation.")
@option("group", default="", help="With -job, the group of the allocation.")
@_session_flags
@with_client
def execute(
    client: Client, allocation_id: str, argv: tuple[str, ...], job: bool, group: str, task: str, **streams: Any
) -> int:
    """Run a command inside a task, and exit with its exit code. Flags come before ALLOCATION."""
    argv = argv[1:] if argv[0] == "--" else argv
    if argv and argv[0].startswith("-"):
        raise click.UsageError("Put flags before the allocation: all that follows it is the command.")
    allocation_id = find_allocation(client, allocation_id, of_job=job, group=group, task=task)
    return attach(partial(client.execute, allocation_id, argv, task), **streams)


@command
@click.argument("name", metavar="[ACTION]", default="")
@option("job", "job_id", required=True, metavar="JOB", help="The job that has the action.")
@option("alloc", "allocation_id", default="", metavar="ID", help="Where to run it; by default, the newest allocation.")
@option("group", default="", help="The group; needed where several have the action.")
@_session_flags
@with_client
def action(
    client: Client, name: str, job_id: str, allocation_id: str, group: str, task: str, **streams: Any
) -> int | None:
    """Run the command of a task's `action` block, and exit with its exit code. Without ACTION, list the job's."""
    job = find_job(client, job_id).stored.job
    client = client.in_namespace(job.namespace)
    offered = [
        (each.name, of_group.name, of_task.name, " ".join([each.command, *each.args]))
        for of_group in job.groups
        for of_task in of_group.tasks
        for each in of_task.actions
        if group in ("", of_group.name) and task in ("", of_task.name)
    ]
    if not name:
        output.table(("Action", "Group", "Task", "Command"), offered)
        return None
    if allocation_id:
        allocation = client.allocation(allocation_id)
        if (allocation.namespace, allocation.job_id) != (job.namespace, job.id) or group not in ("", allocation.group):
            raise NotFoundError(
                f'Allocation "{allocation.id[:8]}" is {allocation.name}, and not of that job and group.'
            )
    else:
        if not (groups := sorted({each[1] for each in offered if each[0] == name})):
            listing = command_line("job action", namespace=job.namespace, flags=[f"-job={job.id}"])
            raise NotFoundError(f'No such task has an action "{name}": `{listing}` lists them.')
        if len(groups) > 1:
            raise click.UsageError(f"Choose one of the groups with -group: {', '.join(groups)}.")
        allocation_id = find_allocation(client, job.id, of_job=True, group=groups[0])
    return attach(partial(client.run_action, allocation_id, name, task), **streams)
