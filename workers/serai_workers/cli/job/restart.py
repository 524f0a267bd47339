"""`serai job restart`."""

import sys
import time
from contextlib import suppress

import click

from serai.client import Client, operations_of
from serai.client.job_restart import JobRestart
from serai.model.job.durations import parse_duration
from serai.model.problem import SeraiError
from serai.model.wording import counted
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, option, refuse_flags, switch, verbose_switch, with_client
from serai_workers.cli.job.lookup import find_job


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        if (nanoseconds := parse_duration(text)) >= 0:
            return nanoseconds / 1e9
    return None


def _say(text: str, mark: str = "   ") -> None:
    output.line(f"{mark} {output.timestamp(time.time())}: {text}")


@refuse_flags({"no-shutdown-delay": "a task always gets its shutdown_delay, so change that in the job"})
@command
@click.argument("job_id", metavar="JOB")
@option("group", "groups", multiple=True, help="Restart only this group. It can be repeated.")
@option("task", "tasks", multiple=True, help="Restart only this task. It can be repeated.")
@switch("all-tasks", "Also run again the tasks that have ended, such as prestart tasks.")
@switch("reschedule", "Stop the allocations and have others placed, perhaps on other nodes.")
@option("batch-size", default="1", metavar="N|N%", help="How many allocations to restart at once.")
@option("batch-wait", default="0s", metavar="DURATION|ask", help="How long to wait between batches.")
@option("on-error", type=click.Choice(["ask", "fail"]), default="ask", help="What to do after a batch with a failure.")
@switch("yes", "Answer yes to every question, and so go on after a failure.")
@verbose_switch
@with_client
def restart(
    client: Client,
    job_id: str,
    groups: tuple[str, ...],
    tasks: tuple[str, ...],
    all_tasks: bool,
    reschedule: bool,
    batch_size: str,
    batch_wait: str,
    on_error: str,
    yes: bool,
    verbose: bool,
) -> None:
    """Restart a job's running allocations, a batch at a time. Each batch runs again before the next begins."""
    wait_s, can_ask = _seconds(batch_wait), sys.stdin.isatty()
    if wait_s is None and batch_wait != "ask":
        raise click.UsageError("Write -batch-wait like 30s or 5m, or as ask.")
    if wait_s is None and not (yes or can_ask):
        raise click.UsageError("-batch-wait=ask needs a terminal.")
    stored = find_job(client, job_id).stored
    if (
        stored.job.id != job_id
        and not yes
        and not (can_ask and click.confirm(f'Restart "{output.clean(stored.job.id)}"?'))
    ):
        raise SeraiError(f'Nothing was restarted: give the whole ID, "{stored.job.id}", or -yes.')
    chosen = JobRestart(
        operations_of(client),
        stored.key,
        groups=groups,
        tasks=tasks,
        all_tasks=all_tasks,
        reschedule=reschedule,
        batch_size=batch_size,
        tell=_say,
    )
    if not chosen.batches:
        output.line("No allocations to restart")
        return
    _say(f"Restarting {counted(len(chosen.allocations), 'allocation')}", "==>")
    failures: list[str] = []
    for number, batch in enumerate(chosen.batches, 1):
        if verbose or len(chosen.batches) > 1:
            ids = ", ".join(output.short(each.id, verbose) for each in batch)
            _say(f"Batch {number} of {len(chosen.batches)}" + (f": {ids}" if verbose else ""), "==>")
        failures += (failed := chosen.run(batch))
        for failure in failed:
            _say(failure)
        if not (left := sum(map(len, chosen.batches[number:]))):
            break
        halted = SeraiError("\n".join([f"The restart was halted, with {counted(left, 'allocation')} left.", *failures]))
        if failed and (on_error == "fail" or not (yes or (can_ask and click.confirm("Go on with the next batch?")))):
            raise halted
        if wait_s is None and not yes:
            wait_s = _ask_for_wait(halted)
        if wait_s:
            _say(f"Waiting {wait_s:g}s before the next batch", "==>")
            time.sleep(wait_s)
    if failures:
        raise SeraiError("\n".join([f"{counted(len(failures), 'allocation')} failed to restart.", *failures]))
    _say("Job restart finished", "==>")
    output.line()
    output.line("Job restarted successfully!")


def _ask_for_wait(halted: SeraiError) -> float | None:
    """The wait between all further batches, or None to ask again after the next."""
    while True:
        answer = click.prompt("Go on with the next batch? [Y/n/a wait for all batches]", "y", show_default=False)
        if (answer := answer.strip().lower()) in ("n", "no"):
            raise halted
        if (wait_s := _seconds(answer)) is not None or answer in ("y", "yes"):
            return wait_s
