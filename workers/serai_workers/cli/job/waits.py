"""Waiting for batch work in a command, with a progress bar on a terminal."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import click

from serai.client import Client, operations_of
from serai.client.waiting import Awaited, WaitTimeoutError, Watch, as_ended, timed_out
from serai.cluster.operations import ClusterOperations
from serai.model.commands import command_line
from serai.model.outcome import Outcome
from serai.model.problem import NotFoundError, UnavailableError
from serai.model.record import job_key, split_job_key
from serai.model.wording import counted
from serai_workers.cli.display import output
from serai_workers.cli.display.placement_failures import why_hint

TIMED_OUT = 124
"""As for timeout(1)."""
REFRESH_S = 0.25
SAY_WAITING_AFTER_S = 2.0

Advance = Callable[[int, int], None]
"""Takes how much is done, and how much there is."""


def jobs_meant(client: Client, job_ids: Sequence[str]) -> list[Awaited]:
    """The jobs with these IDs. A periodic or parameterized one stands for the runs that it has now."""
    cluster, found = operations_of(client), dict[str, Awaited]()
    for job_id in job_ids:
        key = job_key(client.namespace, job_id)
        found |= {job: Awaited(cluster, *split_job_key(job)) for job in _itself_or_runs(cluster, key)}
    return list(found.values())


def _itself_or_runs(cluster: ClusterOperations, job: str) -> list[str]:
    found = cluster.outcomes([job])[job]
    if found == "launches":
        return cluster.runs(job)
    # A change to a parent may be queued, and the results of runs outlast their parent.
    return (cluster.runs(job) if found in ("queued", "missing") else []) or [job]


@contextmanager
def saying_how_to_resume(client: Client, job_ids: Sequence[str]) -> Iterator[None]:
    """On Ctrl-C, which stops no work."""
    try:
        yield
    except KeyboardInterrupt:
        again = command_line("job wait", *job_ids, namespace=client.namespace)
        output.line(f"The work goes on. `{again}` waits for it again.", err=True)
        raise


def wait_for_all(
    client: Client, awaited: Sequence[Awaited], timeout_s: float | None, *, with_output: bool
) -> list[Outcome]:
    """The outcomes, in the order given."""
    try:
        with _progress_bar() as advance:
            if len(awaited) == 1:
                _wait_for_one(client, awaited[0], timeout_s, advance, with_output)
            else:
                advance(0, len(awaited))
                for done, _ in enumerate(as_ended(awaited, timeout_s, output=with_output), 1):
                    advance(done, len(awaited))
    except WaitTimeoutError as error:
        output.line(f"{error} The work goes on.", err=True)
        raise click.exceptions.Exit(TIMED_OUT) from None
    return [outcome_or_refusal(each) if len(awaited) > 1 else each.result(0) for each in awaited]


def outcome_or_refusal(awaited: Awaited) -> Outcome:
    """Among many, one that was refused or purged counts as failed, so that the results of the others are shown."""
    if isinstance(awaited.end, Outcome):
        return awaited.end
    reason = " ".join(str(awaited.end).split())
    return Outcome(namespace=awaited.namespace, job_id=awaited.job_id, status="failed", ok=False, reason=reason)


def _wait_for_one(
    client: Client, awaited: Awaited, timeout_s: float | None, advance: Advance, with_output: bool
) -> None:
    """The bar counts the job's allocations."""
    watch, started, told = Watch(awaited.cluster, [awaited], output=with_output), time.monotonic(), False
    deadline = started + (math.inf if timeout_s is None else timeout_s)
    pause_s = 0.01
    while awaited.end is None and not list(watch.look(deadline)):
        if time.monotonic() >= deadline:
            raise timed_out([awaited], 1, timeout_s)
        if awaited.status == "waiting" and not told and time.monotonic() > started + SAY_WAITING_AFTER_S:
            output.line(f'Job "{awaited.job_id}" is waiting. {why_hint(awaited.namespace, awaited.job_id)}', err=True)
            told = True
        if sys.stderr.isatty():
            with suppress(NotFoundError, UnavailableError):
                advance(*_allocations_ended(client, awaited))
        time.sleep(pause_s)
        pause_s = min(REFRESH_S, pause_s * 1.3)


def _allocations_ended(client: Client, awaited: Awaited) -> tuple[int, int]:
    found = client.in_namespace(awaited.namespace).job(awaited.job_id)
    groups = found.state.summary.values()
    left = sum(group.queued + group.starting + group.running + group.unknown for group in groups)
    if found.stored.job.is_system:
        done = sum(group.complete + group.failed for group in groups)
        return done, done + left
    total = sum(group.count for group in found.stored.job.groups)
    return max(0, total - left) if groups else 0, total


@contextmanager
def _progress_bar() -> Iterator[Advance]:
    """On exit the bar is erased, and the cursor restored."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    columns = ("Running", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        bar = progress.add_task("", total=None)
        yield lambda done, total: progress.update(bar, completed=done, total=total)


def exit_code(outcomes: Sequence[Outcome]) -> int:
    """0 if all succeeded. Otherwise the exit code of the first task that failed with one, or else 1."""
    failed = [outcome for outcome in outcomes if not outcome.ok]
    codes = (task.exit_code for outcome in failed for task in outcome.tasks if not task.ok and task.exit_code)
    return next((code for code in codes if 0 < code < 256), 1) if failed else 0


def show_summary(outcomes: Sequence[Outcome], job_ids: Sequence[str], *, err: bool = False) -> None:
    """Says which failed, up to ten, and how many did."""
    failed = [outcome for outcome in outcomes if not outcome.ok]
    for each in outcomes if len(outcomes) == 1 else failed[:10]:
        verb = {"complete": "is complete", "failed": "failed", "stopped": "was stopped", "canceled": "was cancelled"}
        reason = "" if each.status in ("complete", "stopped") else f": {each.reason}"
        output.line(f'Job "{each.job_id}" {verb[each.status]}{reason}', err=err)
    if not outcomes:
        output.line("There are no runs to wait for.", err=err)
    if len(outcomes) > 1:
        rest = f", and {len(failed):,} did not" if failed else ""
        output.line(f"{len(outcomes) - len(failed):,} of {counted(len(outcomes), 'job')} completed{rest}.", err=err)
    if len(job_ids) == 1 and any(each.status in ("failed", "canceled") for each in failed):
        results = command_line("job results", job_ids[0], namespace=failed[0].namespace, flags=["-failed"])
        retry = command_line("job retry", job_ids[0], namespace=failed[0].namespace)
        output.line(f"See `{results}`, and `{retry}`.", err=err)
