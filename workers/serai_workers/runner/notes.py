"""What the runner writes down, so that the next one can carry on with or without Redis."""

from pathlib import Path
from typing import Literal, TypeVar

import structlog
from pydantic import ValidationError

from serai.model.allocation import Allocation, AllocationState, TaskState
from serai.model.job import Job
from serai.model.node import Node
from serai.model.record import Value
from serai_workers.runner.task.restarts import Tally

V = TypeVar("V", bound=Value)

log = structlog.get_logger()

Intent = Literal["", "restart", "unhealthy", "suspend", "stop"]
"""Why a task is being ended, from weakest to strongest. `suspend` leaves it for the next runner to start again."""


class AssignmentNote(Value):
    allocation: Allocation
    job: Job
    node: Node


class ProgressNote(Value):
    state: AllocationState = AllocationState()
    watched_version: int = -1
    """The job version whose health is, or was last, being judged."""


class TaskNote(Value):
    state: TaskState = TaskState()
    run: int = 0
    driver: str = ""
    """Set from just before a run starts until it has been cleared away."""
    exited: bool = False
    """The run's end is on record."""
    address: str = ""
    fetched: bool = False
    start_at: float = 0
    tally: Tally = Tally()
    intent: Intent = ""


def save(path: Path, note: Value) -> None:
    """Not synced: a crash of the runner loses nothing, and one of the machine ends its tasks anyway."""
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(note.model_dump_json(exclude_defaults=True), encoding="utf-8")
    draft.replace(path)


def try_to_save(path: Path, note: Value) -> None:
    """For what must go on when the disk is full, such as stopping a task."""
    try:
        save(path, note)
    except OSError as error:
        log.warning("could not write a note", path=str(path), reason=error.strerror)


def load(path: Path, kind: type[V]) -> V | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        log.warning("ignoring a damaged note", path=str(path))
        return None
