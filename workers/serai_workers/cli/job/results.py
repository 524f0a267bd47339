"""`serai job wait`, `results` and `retry`."""

from collections.abc import Sequence

import click

from serai.client import Client, operations_of
from serai.client.handle import awaited_by
from serai.client.submitting import send
from serai.client.waiting import Awaited, Watch
from serai.cluster.outcomes import MAX_JOBS
from serai.model import figures
from serai.model.commands import command_line
from serai.model.outcome import Outcome, TaskResult
from serai.model.problem import JobError, NotFoundError, SeraiError
from serai.model.record import new_id
from serai.model.submission import Submission
from serai.model.wording import counted, listed
from serai_workers.cli.display import output
from serai_workers.cli.display.task_output import show_output
from serai_workers.cli.flags import command, json_switch, switch, with_client
from serai_workers.cli.job import waits
from serai_workers.cli.job.batch_flags import timeout_option

OUTPUT_CELL_LENGTH = 60

job_ids_argument = click.argument("job_ids", metavar="JOB...", nargs=-1, required=True)


@command
@job_ids_argument
@timeout_option
@json_switch
@with_client
def wait(client: Client, job_ids: tuple[str, ...], timeout_s: float | None, as_json: bool) -> int:
    """Wait until each batch JOB has ended or, for a parameterized or periodic one, all the runs that it has now.

    Exits with 0 if all the work succeeded, and otherwise with the exit code of the first task that failed, or 1.
    Ctrl-C stops no work.
    """
    awaited = waits.jobs_meant(client, job_ids)
    # A mistyped ID is reported at once, and not after the wait for the others.
    _look_now(client, [each for each in awaited if each.job_id in job_ids], job_ids, with_output=as_json)
    return wait_and_report(client, awaited, job_ids, timeout_s, as_json)


def wait_and_report(
    client: Client, awaited: Sequence[Awaited], job_ids: Sequence[str], timeout_s: float | None, as_json: bool
) -> int:
    with waits.saying_how_to_resume(client, job_ids):
        outcomes = waits.wait_for_all(client, awaited, timeout_s, with_output=as_json)
    if as_json:
        print_outcomes(outcomes)
    else:
        waits.show_summary(outcomes, job_ids)
    return waits.exit_code(outcomes)


@command
@job_ids_argument
@switch("failed", "Show only what did not succeed.", "only_failed")
@switch("output", "Print the tasks' output in place of the table.", "as_output")
@json_switch
@with_client
def results(client: Client, job_ids: tuple[str, ...], only_failed: bool, as_output: bool, as_json: bool) -> None:
    """Show how each task of a batch JOB ended or, for a parameterized or periodic one, those of its runs.

    It does not wait: jobs that have not ended are left out, with a note. JSON is a list with one outcome for each job.
    """
    if as_output and as_json:
        raise click.UsageError("Give -output or -json, and not both: JSON has the output too.")
    outcomes, unfinished = _ended_now(client, job_ids, with_output=True)
    if unfinished:
        note = f"{counted(len(unfinished), 'job')} to end yet: {listed([each.job_id for each in unfinished])}"
        if not outcomes:
            wait = command_line("job wait", *job_ids, namespace=client.namespace)
            raise SeraiError(f"There is no result, with {note}. `{wait}` waits.")
        output.line(f"Left out, with {note}.", err=True)
    if only_failed:
        failed = (each for each in outcomes if not each.ok)
        outcomes = [each.changed(tasks=tuple(task for task in each.tasks if not task.ok)) for each in failed]
    if as_json:
        print_outcomes(outcomes)
    elif as_output:
        show_output(outcomes)
    elif outcomes:
        _show_table(outcomes)
    else:
        output.line("Nothing failed." if only_failed else "There are no runs.")


@command
@job_ids_argument
@switch("detach", "Return once the retries are accepted.")
@timeout_option
@json_switch
@with_client
def retry(client: Client, job_ids: tuple[str, ...], detach: bool, timeout_s: float | None, as_json: bool) -> int:
    """Run again only what failed or was cancelled: the copies of a batch JOB, or the runs of a parameterized one.

    They keep their job IDs and indexes. It then waits for them, as `job wait` does.
    """
    outcomes, unfinished = _ended_now(client, job_ids, with_output=False)
    if unfinished:
        names = listed([each.job_id for each in unfinished])
        output.line(f"Left alone, with {counted(len(unfinished), 'job')} to end yet: {names}.", err=True)
    failed = [each for each in outcomes if each.status in ("failed", "canceled")]
    batch = [Submission(id=new_id(), action="retry", namespace=each.namespace, job_id=each.job_id) for each in failed]
    cluster, retried, refused = operations_of(client), [], False
    for start in range(0, len(batch), MAX_JOBS):
        for handle in send(cluster, batch[start : start + MAX_JOBS]):
            try:
                handle.accepted()
                retried.append(handle)
            except (JobError, NotFoundError) as error:
                gone = "it has been collected, so only its result is left: submit it again"
                reason = gone if isinstance(error, NotFoundError) else error
                output.line(f'Job "{handle.job_id}" cannot be retried: {reason}', err=True)
                refused = True
    if not as_json:
        output.line(f"Retrying {counted(len(retried), 'job')}." if retried or refused else "Nothing failed.")
    if retried and not detach:
        return wait_and_report(client, [*map(awaited_by, retried)], job_ids, timeout_s, as_json) or int(refused)
    if as_json:
        output.print_json([{"job_id": each.job_id, "eval_id": each.eval_id} for each in retried])
    return int(refused)


def _ended_now(client: Client, job_ids: Sequence[str], *, with_output: bool) -> tuple[list[Outcome], list[Awaited]]:
    """The outcomes that there are, and the jobs that have none yet."""
    awaited = waits.jobs_meant(client, job_ids)
    _look_now(client, awaited, job_ids, with_output=with_output)
    ended = [each.end for each in awaited if isinstance(each.end, Outcome)]
    return ended, [each for each in awaited if each.end is None]


def _look_now(client: Client, awaited: Sequence[Awaited], named: Sequence[str], *, with_output: bool) -> None:
    """Raises for a named job that can have no outcome."""
    for each in Watch(operations_of(client), awaited, output=with_output).look(0):
        if isinstance(each.end, SeraiError) and each.job_id in named:
            raise each.end


def print_outcomes(outcomes: Sequence[Outcome]) -> None:
    output.print_json([each.model_dump(mode="json", exclude={"revision"}) for each in outcomes])


def _show_table(outcomes: Sequence[Outcome]) -> None:
    rows: list[Sequence[object]] = []
    for outcome in outcomes:
        rows += [(outcome.job_id, *_cells(task)) for task in outcome.tasks]
        if not outcome.tasks:
            rows.append((outcome.job_id, *"----", outcome.status, *"----", outcome.reason))
    header = ["Job ID", "Group", "Task", "Index", "Node", "Status", "Exit Code", "Attempts", "Time", "Peak Memory"]
    output.table([*header, "Last Line"], rows)


def _cells(task: TaskResult) -> tuple[object, ...]:
    start, end, peak = task.started_at, task.finished_at, task.peak_memory_bytes
    took = (
        "-"
        if start is None or end is None
        else f"{end - start:.2f}s"
        if end - start < 60
        else output.duration(end - start)
    )
    text = task.stdout if task.ok else task.stderr.strip() or task.error
    last = text.strip().rpartition("\n")[2].strip() or (
        f"<output {task.output_missing}>" if task.output_missing else "-"
    )
    return (
        *(task.group, task.task, task.index, task.node, "complete" if task.ok else "failed"),
        "-" if task.exit_code is None else task.exit_code,
        task.attempts,
        took,
        "-" if peak is None else figures.size(peak),
        last if len(last) <= OUTPUT_CELL_LENGTH or last == task.error else f"{last[: OUTPUT_CELL_LENGTH - 3]}...",
    )
