"""What an operator, or another node, asks of a node's runner."""

from typing import Literal

from pydantic import Field

from serai.model.record import Value
from serai.model.task_files import FileEntry, FileOrder, FilePiece
from serai.model.task_output import TaskOutput
from serai.model.task_session import SessionOrder, SessionOutput
from serai.model.usage import UsagePoint


class LogPosition(Value):
    file: int = 0
    offset: int = 0


class VolumeOrder(Value):
    action: Literal["create", "register", "delete"]
    id: str
    path: str = ""
    """Empty for a volume that has no folder yet."""
    parameters: dict[str, str] = Field(default_factory=dict)


class DiskPiece(Value):
    """A part of a finished allocation's ephemeral disk, or why there is none."""

    data_base64: str = ""
    total_bytes: int = 0
    """Of all the parts together. 0 for a disk with nothing in it."""
    digest: str = ""
    """Of the names, sizes and times of its files, so that parts of different contents are never joined."""
    error: str = ""
    """Why the disk cannot be had."""
    delay: str = ""
    """Why it cannot be had yet."""


class RunnerRequest(Value):
    action: Literal["logs", "restart", "measure", "volume", "disk"]
    """Add none: an earlier release cannot read such a request, and would not answer it. See `files`."""
    allocation_id: str
    """Empty to measure the machine, and for a volume."""
    volume: VolumeOrder | None = None
    tasks: tuple[str, ...] = ()
    """For a disk: the tasks whose `local/` is wanted."""
    task: str = ""
    all_tasks: bool = False
    """Restart also the tasks that have already run to their end."""
    stream: Literal["stdout", "stderr"] = "stdout"
    position: LogPosition | None = None
    """Where the last reply left off. Without it, reading starts as `offset` or `last_lines` says."""
    offset: int = 0
    """Bytes from the start of what is kept or, if negative, from its end."""
    last_lines: int | None = None
    wait: bool = False
    """Hold the reply for a moment if there is nothing to read yet."""
    files: FileOrder | None = None
    """This and the next three come under "logs" and with no `task`, which an earlier release refuses at once."""
    signal: str = ""
    tail: bool = False
    """Asks for the last lines of `target`."""
    session: SessionOrder | None = None
    target: str = ""
    """The task that those are about."""
    id: str = ""
    expires_ms: int = 0
    """On Redis's clock. A restart must not happen long after its sender has given up."""
    history: bool = False
    """Measure nothing, and reply with the past use of the allocation's tasks."""


class TaskUse(Value):
    cpu_percent: float
    """Of one core."""
    rss_bytes: int


class DiskUse(Value):
    mount: str
    total_bytes: int
    used_bytes: int
    free_bytes: int


class MachineUse(Value):
    uptime_s: int
    core_percents: list[float]
    memory_bytes: int
    available_bytes: int
    free_bytes: int
    disks: dict[str, DiskUse]
    """By device."""


class RunnerReply(Value):
    error: str = ""
    missing: bool = False
    denied: bool = False
    understood: bool = False
    """The request had `files`, `signal`, `tail` or `session`, and the runner's release knows of that."""
    data_base64: str = ""
    position: LogPosition = LogPosition()
    more: bool = False
    """There is more to read right now."""
    ended: bool = False
    """The task will write no more."""
    all_tasks: bool = False
    """Echoes the request's `all_tasks`, so that a runner of an earlier release, which ignores it, can be told apart."""
    output: TaskOutput | None = None
    """The last lines, without the task's secrets."""
    machine: MachineUse | None = None
    history: dict[str, list[UsagePoint]] = Field(default_factory=dict)
    tasks: dict[str, TaskUse] = Field(default_factory=dict)
    path: str = ""
    """Of a volume."""
    disk: DiskPiece | None = None
    files: tuple[FileEntry, ...] = ()
    piece: FilePiece | None = None
    printed: SessionOutput | None = None
    taken_bytes: int | None = None
    """Of a session's input, in all. None once its command takes no more."""
