"""How a batch job ended."""

from typing import Literal

from serai.model.record import Record, Value


class TaskResult(Value):
    """The last attempt at one task of one copy of a group."""

    group: str
    task: str
    index: int
    node: str
    """The node's name."""
    allocation_id: str
    ok: bool
    exit_code: int | None = None
    """128 + N for signal N. None if it never ran to an exit."""
    attempts: int = 0
    """How often it was started, over all restarts and nodes."""
    started_at: float | None = None
    finished_at: float | None = None
    peak_memory_bytes: int | None = None
    """None where its driver cannot tell."""
    error: str = ""
    """Why it is not `ok`."""
    stdout: str = ""
    stderr: str = ""
    stdout_cut: bool = False
    """`stdout` is not exactly what the task wrote: it is only the end, was not UTF-8, or is missing."""
    stderr_cut: bool = False
    stdout_binary: bool = False
    """It was not UTF-8, so U+FFFD stands for some of its bytes."""
    stderr_binary: bool = False
    output_missing: Literal["", "dropped", "denied"] = ""
    """`dropped`: it has made room for newer output. `denied`: the token may not read logs."""


class Outcome(Record):
    namespace: str = "default"
    job_id: str
    status: Literal["complete", "failed", "stopped", "canceled"]
    """`stopped`: by a user, before its work was done. `canceled`: it never ran, since a dependency failed."""
    ok: bool
    """Whether all of its work succeeded."""
    reason: str = ""
    """Why it is not `ok`."""
    finished_at: float = 0
    tasks: tuple[TaskResult, ...] = ()
    """By group, index and task, in the job's order."""


class Attempt(Record):
    """What an outcome needs of one allocation."""

    id: str
    job_version: int
    group: str
    copy_key: str
    """Which copy of the group it is: its index or, for a sysbatch job, its node's ID."""
    created_at: float
    replaced: bool
    """It was told to stop, so another may stand for its copy."""
    ok: bool
    tasks: tuple[TaskResult, ...]


Unfinished = Literal["queued", "waiting", "running", "stopping", "endless", "launches", "missing"]
"""Why a job has no outcome. `queued`: for the validator or placement. `waiting`: it has a blocked evaluation.

The last three are for good: it is no batch job, only launches other jobs, or does not exist.
"""
