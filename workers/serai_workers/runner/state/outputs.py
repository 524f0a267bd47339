"""The end of a batch allocation's output, kept beside its records so that any runner can send it with its end."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import structlog

from serai.model.problem import SeraiError
from serai.model.task_output import AllocationOutput, Tail, TaskOutput, tail_of
from serai_workers.runner.state import local_state
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.task.logs import LogReader

MAX_JSON_BYTES = 4 << 20
"""Of one allocation. An api worker takes 5 MiB in a request, and JSON takes six bytes for a control character."""
_FILE = "output.json"

log = structlog.get_logger()


class Outputs:
    def __init__(self, data_dir: Path, limit_bytes: int) -> None:
        self._data_dir, self._limit_bytes = data_dir, limit_bytes
        self._unsaved: dict[str, AllocationOutput] = {}
        """What a full disk refused."""

    def collect(self, folders: Folders, secrets: Mapping[str, Collection[str]]) -> None:
        """Saves what the tasks that `secrets` names have written, without each one's secrets."""
        path, limit_bytes = folders.state_dir / _FILE, self._limit_bytes
        # An earlier runner may have removed the secrets since it saved this.
        if os.path.lexists(path):
            return
        try:
            while json_bytes(output := read_output(folders, secrets, limit_bytes)) > MAX_JSON_BYTES and limit_bytes:
                limit_bytes //= 2
        except FileNotFoundError:
            return
        except (SeraiError, OSError) as error:
            log.warning("could not read an allocation's output", allocation=folders.root.name, reason=str(error))
            output = AllocationOutput(tasks=dict.fromkeys(secrets, TaskOutput(stdout=_UNREAD, stderr=_UNREAD)))
        if output.tasks and not local_state.try_to_save(path, output):
            self._unsaved[folders.root.name] = output

    def of(self, allocation_id: str) -> AllocationOutput | None:
        """None if its tasks wrote nothing."""
        path = Folders.of(self._data_dir, allocation_id).state_dir / _FILE
        return self._unsaved.get(allocation_id) or local_state.load(path, AllocationOutput)

    def forget(self, allocation_id: str) -> None:
        self._unsaved.pop(allocation_id, None)


def json_bytes(output: AllocationOutput) -> int:
    return len(output.model_dump_json(exclude_defaults=True).encode()) if output.tasks else 0


def read_output(folders: Folders, secrets: Mapping[str, Collection[str]], limit_bytes: int) -> AllocationOutput:
    """The end of what the tasks that `secrets` names have written, without each one's secrets."""
    tasks = {}
    with folders.logs() as logs:
        if _are_empty(logs):
            return AllocationOutput()
        for task, own in secrets.items():
            stdout, stderr = (_tail(LogReader(logs, task, name), limit_bytes, own) for name in ("stdout", "stderr"))
            if stdout or stderr:
                tasks[task] = TaskOutput(stdout=stdout or Tail(), stderr=stderr or Tail())
    return AllocationOutput(tasks=tasks)


def _are_empty(logs: int) -> bool:
    with suppress(OSError):
        return all(name.endswith(".0") and not os.lstat(name, dir_fd=logs).st_size for name in os.listdir(logs))
    return False


def _tail(reader: LogReader, limit_bytes: int, secrets: Collection[str]) -> Tail | None:
    margin = max((len(secret.encode(errors="replace")) for secret in secrets), default=0)
    # A task may have put a link or a folder in the place of its log.
    with suppress(SeraiError, OSError):
        data, had_more = reader.last_bytes(limit_bytes + margin)
        return tail_of(data, limit_bytes, secrets, cut=had_more) if data or had_more else None
    return _UNREAD


_UNREAD = Tail(cut=True)
