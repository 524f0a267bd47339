"""The end of a task's output without its secrets, which `serai why` quotes."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from serai.model.problem import SeraiError
from serai.model.task_output import AllocationOutput, TaskOutput
from serai_workers.runner.state import local_state
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.outputs import read_output

LIMIT_BYTES = 4096
_FILE = "last-lines.json"


def keep(folders: Folders, secrets: Mapping[str, Collection[str]]) -> None:
    """Saves the lines of an allocation that has ended, if it had secrets, since those are about to be forgotten."""
    path = folders.state_dir / _FILE
    if any(secrets.values()) and not path.exists():
        with suppress(SeraiError, OSError):
            local_state.try_to_save(path, read_output(folders, secrets, LIMIT_BYTES))


def of(folders: Folders, task: str, secrets: Collection[str]) -> TaskOutput:
    output = local_state.load(folders.state_dir / _FILE, AllocationOutput)
    with suppress(FileNotFoundError):
        output = output or read_output(folders, {task: secrets}, LIMIT_BYTES)
    return output.tasks.get(task, TaskOutput()) if output else TaskOutput()
