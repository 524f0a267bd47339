"""Printing the stored output of batch tasks."""

from collections.abc import Sequence

import click

from serai.model.outcome import Outcome, TaskResult
from serai_workers.cli.display import output

_MISSING = {
    "dropped": "is no longer kept, since it made room for newer output",
    "denied": "is not shown, since that needs read-logs",
}


def show_output(outcomes: Sequence[Outcome]) -> None:
    """Prints each task's stdout and stderr to its own, in order and as written. Notes go to stderr."""
    tasks = [(outcome, task) for outcome in outcomes for task in outcome.tasks]
    for outcome, task in tasks:
        for text, err in ((task.stdout, False), (task.stderr, True)):
            # One task's last line must not run into the next one's first.
            unended = len(tasks) > 1 and bool(text) and not text.endswith("\n")
            click.echo(text.encode(), nl=unended, err=err)
        for note in _notes(task):
            output.line(f"{outcome.job_id}.{task.group}[{task.index}], task {task.task}: {note}", err=True)
    for reason in dict.fromkeys(task.output_missing for _, task in tasks if task.output_missing):
        count = sum(task.output_missing == reason for _, task in tasks)
        output.line(f"The output of {count:,} of {len(tasks):,} tasks {_MISSING[reason]}.", err=True)


def _notes(task: TaskResult) -> list[str]:
    streams = (("stdout", task.stdout_cut, task.stdout_binary), ("stderr", task.stderr_cut, task.stderr_binary))
    return [
        f"its {name} {'was not UTF-8' if binary else 'was cut to its end'}; `serai alloc logs` has what the node keeps"
        for name, cut, binary in streams
        if cut and not task.output_missing
    ]
