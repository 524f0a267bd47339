"""What the runner asks of a driver."""

import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol, runtime_checkable

from serai.model.job import Task
from serai.model.task_session import SessionOutput, TerminalSize
from serai.model.usage import memory_limit_mb
from serai_workers.runner.extensions import AllocationContext
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.supervisor.spec import LogSpec
from serai_workers.runner.task.environment import cpu_mhz_of

MAX_OUTPUT_BYTES = 4096


@dataclass(frozen=True)
class Run:
    """One start of a task. Its number is on disk before it begins, so a later runner can look for it."""

    allocation_id: str
    task: Task
    number: int
    folders: Folders

    @cached_property
    def state_dir(self) -> Path:
        return self.folders.state_dir / f"run.{self.task.name}.{self.number}"

    @property
    def log_spec(self) -> LogSpec:
        logs = self.task.logs
        return LogSpec(
            task=self.task.name,
            max_files=max(1, logs.max_files),
            max_file_bytes=max(1, logs.max_file_size_mb) << 20,
            disabled=logs.disabled or logs.enabled is False,
        )


@dataclass(frozen=True)
class VolumeBind:
    source: str
    destination: str
    read_only: bool
    propagation: str = "private"
    selinux_label: str = ""


@dataclass(frozen=True)
class TaskConfig:
    """Everything that a driver needs to start a task."""

    context: AllocationContext
    task: Task
    """With every `${...}` replaced."""
    env: Mapping[str, str]
    volumes: tuple[VolumeBind, ...]
    cores: tuple[int, ...]
    cancelled: threading.Event
    event: Callable[[str, str], None]

    @property
    def memory_limit_mb(self) -> int | None:
        resources = self.task.resources
        return memory_limit_mb(resources.memory_mb, resources.memory_max_mb)

    @property
    def cpu_mhz(self) -> int:
        return cpu_mhz_of(self.context, self.task)


@dataclass(frozen=True)
class Exit:
    time: float
    code: int | None = None
    """None where it is not known."""
    signal: int = 0
    out_of_memory: bool = False
    reason: str = ""
    """Why there is no code, or what was going on when the task ended."""
    peak_memory_bytes: int | None = None
    cpu_s: float | None = None
    peak_cpu_mhz: int | None = None


class Process(Protocol):
    @property
    def address(self) -> str:
        """Its address in a network that the driver made, if any."""

    @property
    def started_at(self) -> float:
        """When it really started, which may be well before the runner hears of it."""

    def wait(self) -> Exit: ...

    def signal(self, number: int) -> None:
        """Sends a signal, unless the process has ended."""


class Command(Protocol):
    """An operator's command in a task. One thread may read while another writes, and any may `kill`."""

    def read(self, timeout_s: float) -> SessionOutput:
        """Waits for output or, after the last of that, for the exit code."""

    def write(self, data: bytes, timeout_s: float) -> int:
        """Returns how many bytes the command had room for. Raises `OSError` once it takes no more."""

    def close_input(self) -> None: ...

    def resize(self, size: TerminalSize) -> None: ...

    def kill(self) -> None:
        """Has it ended, with all that it started, and returns at once. The runner's own end must do the same."""

    def close(self) -> None: ...


@runtime_checkable
class OpensCommands(Protocol):
    """A driver that can run an operator's command."""

    def open_command(
        self, run: Run, task_config: Callable[[], TaskConfig], argv: Sequence[str], terminal: TerminalSize | None
    ) -> Command:
        """Starts it with the task's user, environment, network, isolation and limits."""


class Driver(Protocol):
    kill_signal: signal.Signals

    def start(self, run: Run, task_config: TaskConfig) -> Process:
        """Starts the task, or raises a `SeraiError` that says why it could not."""

    def attach(self, run: Run) -> Process | None:
        """Finds a run that an earlier runner began, which may have ended since. None if the task never ran.

        This and `remove` raise `UnavailableError` while the driver cannot tell, and are then called again.
        """

    def execute(
        self, run: Run, task_config: Callable[[], TaskConfig], argv: Sequence[str], timeout_s: float
    ) -> tuple[int, str]:
        """Runs a command as the task's user and in its environment. Returns its exit code and its first output."""

    def pid(self, run: Run) -> int | None:
        """The ID of a running task's first process."""

    def remove(self, run: Run) -> None:
        """Removes what is left of a run, once its exit has been recorded."""
