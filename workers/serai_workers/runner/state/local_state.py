"""The records that the runner keeps on disk, so that the next one can carry on with or without Redis."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeVar

import structlog
from pydantic import ValidationError

from serai.model.allocation import Allocation, AllocationState, TaskState
from serai.model.job import Job
from serai.model.node import Node
from serai.model.record import Value
from serai_workers.runner.state import state_files
from serai_workers.runner.task.restarts import FailureCount

V = TypeVar("V", bound=Value)

ASSIGNMENT, PROGRESS = "assignment.json", "progress.json"

log = structlog.get_logger()

Intent = Literal["", "restart", "unhealthy", "suspend", "stop"]
"""Why a task is being ended, from weakest to strongest. `suspend` leaves it for the next runner to start again."""


class AssignmentRecord(Value):
    allocation: Allocation
    job: Job
    node: Node


class GroupRestart(Value):
    """A restart of a whole allocation that has been accepted, and whose tasks have not all ended yet."""

    intent: Literal["restart", "unhealthy"]
    reason: str
    all_tasks: bool = False
    """Also those that have already run to their end."""


class ProgressRecord(Value):
    state: AllocationState = AllocationState()
    watched_version: int = -1
    """The job version whose health is, or was last, being judged."""
    restart: GroupRestart | None = None


class TaskRecord(Value):
    state: TaskState = TaskState()
    run: int = 0
    driver: str = ""
    """Set from just before a run starts until it has been cleared away."""
    exited: bool = False
    """The run's end is on record."""
    address: str = ""
    fetched: bool = False
    start_at: float = 0
    tally: FailureCount = FailureCount()
    intent: Intent = ""


def save(path: Path, record: Value) -> None:
    """Writes a record. One that was saved before can be saved on a full disk, if need be without its older events."""
    shorter = (each.model_dump_json(exclude_defaults=True) for each in _with_fewer_events(record))
    state_files.write(path, record.model_dump_json(exclude_defaults=True), shorter)


def _with_fewer_events(record: Value) -> Iterator[Value]:
    def shortened(state: TaskState, count: int) -> TaskState:
        events = state.events[max(0, len(state.events) - count) :]
        return state.changed(events=tuple(event.changed(message=event.message[:200]) for event in events))

    for count in (6, 3, 0):
        if isinstance(record, TaskRecord):
            yield record.changed(state=shortened(record.state, count))
        elif isinstance(record, ProgressRecord):
            tasks = {name: shortened(state, count) for name, state in record.state.tasks.items()}
            yield record.changed(state=record.state.changed(tasks=tasks))


def try_to_save(path: Path, record: Value) -> bool:
    """Saves a record, and returns whether that worked. For steps that a disk error must not block, such as a stop."""
    try:
        save(path, record)
    except OSError as error:
        log.warning("could not write a record", path=str(path), reason=error.strerror)
        return False
    return True


def load(path: Path, kind: type[V]) -> V | None:
    """Reads a record. None if it is missing, damaged or unreadable."""
    try:
        return kind.model_validate_json(state_files.read(path))
    except FileNotFoundError:
        return None
    except OSError as error:
        log.warning("ignoring an unreadable record", path=str(path), reason=error.strerror)
    except ValidationError:
        log.warning("ignoring a damaged record", path=str(path))
    return None
