"""What the drivers share whose tasks are children of a supervisor."""

import shutil
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from serai import threads
from serai.model.problem import SeraiError
from serai.model.task_session import TerminalSize
from serai_workers.runner.drivers.host_command import HostCommand
from serai_workers.runner.drivers.protocol import MAX_OUTPUT_BYTES, Command, Exit, Process, Run, TaskConfig
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.metering import readings
from serai_workers.runner.state import confined, removal
from serai_workers.runner.supervisor.handle import Launcher, Supervisor
from serai_workers.runner.supervisor.spec import LogSpec, ProcessSpec, Spec

ATTACH_TIMEOUT_S = 10
_IN_MEMORY = Path("/dev/shm")


class HostProcess:
    address = ""
    in_container = asks_engine = False

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self.started_at = started["time"] if (started := supervisor.started()) else time.time()

    def wait(self) -> Exit:
        self._supervisor.join()
        ended = self._supervisor.ended()
        if ended is None:
            self._supervisor.kill_orphans()
            return Exit(time.time(), reason="its supervisor was killed, or the machine restarted")
        if "error" in ended:
            return Exit(ended["time"], reason=ended["error"])
        code, number = ended["code"], max(0, -ended["code"])
        used = ended.get("peak_memory_bytes"), ended.get("cpu_s")
        return Exit(ended["time"], 128 + number if number else code, number, ended["out_of_memory"], "", *used)

    def measure(self) -> readings.Reading | None:
        if not (started := self._supervisor.started()):
            return None
        return readings.of_cgroups(started["cgroups"]) or readings.of_family(started["pid"])

    def signal(self, number: int) -> None:
        self._supervisor.signal(number)


class Supervised(ABC):
    """A driver that only says which process to start."""

    kill_signal = signal.SIGINT

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    @abstractmethod
    def task_process(self, run: Run, task_config: TaskConfig) -> ProcessSpec: ...

    @abstractmethod
    def command_process(self, run: Run, task_config: TaskConfig, argv: Sequence[str]) -> ProcessSpec:
        """The process for a command beside the running task."""

    def start(self, run: Run, task_config: TaskConfig) -> Process:
        supervisor = Supervisor(run.state_dir)
        spec = Spec(logs=run.log_spec, process=self.task_process(run, task_config))
        with run.folders.logs() as logs:
            runs = supervisor.start(self._launcher, spec, logs)
        if not runs and (ended := supervisor.ended()) and "error" in ended:
            raise (RefusedError if ended.get("not_found") else SeraiError)(ended["error"])
        return HostProcess(supervisor)

    def attach(self, run: Run) -> Process | None:
        supervisor, deadline = Supervisor(run.state_dir), time.monotonic() + ATTACH_TIMEOUT_S
        # A supervisor whose runner died before telling it what to run ends by itself.
        while supervisor.alive() and not supervisor.has_started() and time.monotonic() < deadline:
            time.sleep(0.01)
        return HostProcess(supervisor) if supervisor.alive() or supervisor.has_started() else None

    def execute(
        self, run: Run, task_config: Callable[[], TaskConfig], argv: Sequence[str], timeout_s: float
    ) -> tuple[int, str]:
        process = self.command_process(run, task_config(), argv)
        logs = LogSpec(task="command", max_files=1, max_file_bytes=1 << 20, disabled=False)
        # A full disk must not fail a script check, and so have a healthy task restarted.
        parent = run.state_dir if shutil.disk_usage(run.state_dir).free > 4 * logs["max_file_bytes"] else _IN_MEMORY
        with TemporaryDirectory(dir=parent) as scratch, confined.folder(Path(scratch), PurePosixPath()) as folder:
            supervisor, deadline = Supervisor(Path(scratch)), time.monotonic() + timeout_s
            supervisor.start(self._launcher, Spec(logs=logs, process=process), folder)
            finished = threading.Event()

            def kill_when_overdue() -> None:
                if not finished.wait(timeout_s):
                    supervisor.signal(signal.SIGKILL)

            threads.run_once("command timeout", kill_when_overdue)
            result = HostProcess(supervisor).wait()
            finished.set()
            output = b"".join(path.read_bytes() for path in sorted(Path(scratch).glob("command.*"), reverse=True))
        if result.signal == signal.SIGKILL and time.monotonic() >= deadline:
            raise SeraiError(f"The command did not finish within {timeout_s:g}s")
        if result.code is None:
            raise SeraiError(f"The command failed: {result.reason}")
        return result.code, output[:MAX_OUTPUT_BYTES].decode(errors="replace")

    def open_command(
        self, run: Run, task_config: Callable[[], TaskConfig], argv: Sequence[str], terminal: TerminalSize | None
    ) -> Command:
        process = self.command_process(run, task_config(), argv)
        return HostCommand(self._launcher, Supervisor(run.state_dir), process, terminal)

    def pid(self, run: Run) -> int | None:
        started = Supervisor(run.state_dir).started()
        return (started["pid"] or None) if started else None

    def remove(self, run: Run) -> None:
        # Only after a fault of the runner's can the task still be running, and nothing could find it afterwards.
        Supervisor(run.state_dir).signal(signal.SIGKILL)
        removal.remove_tree(run.state_dir)
