"""What is known of a task when a runner takes it over, also if its record is lost."""

import os
from pathlib import Path

from serai.model.allocation import TaskState
from serai.model.drivers.kinds import is_container
from serai.model.job import Task
from serai_workers.runner.state import local_state
from serai_workers.runner.state.local_state import TaskRecord


def recover(path: Path, task: Task, reported: TaskState | None) -> TaskRecord:
    """The task's record from disk.

    If that is lost, it is rebuilt from the last report and the run's folder, so that the task is not started twice.
    """
    if record := local_state.load(path, TaskRecord):
        return record.changed(intent="") if record.intent == "suspend" and not record.driver else record
    state = reported or TaskState()
    names = (folder.name.rpartition(".") for folder in path.parent.glob("run.*"))
    number = max((int(last) for rest, _, last in names if rest == f"run.{task.name}" and last.isdecimal()), default=0)
    if not (number or state.started_at):
        return TaskRecord(state=state)
    # A hook may have put a program on the host in a container's place.
    replaced = is_container(task.driver) and os.path.lexists(path.parent / f"run.{task.name}.{number}/started")
    driver = "raw_exec" if replaced else task.driver
    return TaskRecord(
        state=state,
        run=number or state.restarts + 1,
        driver=driver if number or state.state == "running" else "",
        exited=state.state == "dead",
        fetched=True,
    )
