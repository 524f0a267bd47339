"""An operator's command beside a task that a supervisor runs."""

import fcntl
import os
import termios
import time
from contextlib import ExitStack

from serai.model.problem import SeraiError
from serai.model.record import new_id
from serai.model.task_session import PIECE_BYTES, SessionOutput, TerminalSize
from serai_workers.runner.drivers import streams
from serai_workers.runner.supervisor import cgroup
from serai_workers.runner.supervisor.handle import Launcher, SessionSupervisor, Supervisor
from serai_workers.runner.supervisor.spec import CgroupSpec, ProcessSpec, SessionSpec

_UNLOCK_TERMINAL, _OPEN_PEER = 0x40045431, 0x5441  # TIOCSPTLCK and TIOCGPTPEER
_TERMINAL_FLAGS = os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC


class HostCommand:
    def __init__(
        self, launcher: Launcher, task: Supervisor, process: ProcessSpec, terminal: TerminalSize | None
    ) -> None:
        if not (started := task.started()):
            raise SeraiError("The task is not running")
        self._task, task_cgroups = task, started["cgroups"]
        self._own_cgroups = [f"{folder}/exec.{new_id()[:8]}" for folder in task_cgroups[:1]]
        joined = (*self._own_cgroups, *task_cgroups[1:])
        process["cgroups"] = [CgroupSpec(folder=folder, limits={}, join="cgroup.procs") for folder in joined]
        if box := process["sandbox"]:
            box["cgroups"] = []
        self._has_terminal = terminal is not None
        self._code: int | None = None
        with ExitStack() as on_failure, ExitStack() as after_start:
            if terminal:
                process["env"].setdefault("TERM", streams.TERM)
                # One of the sandbox's own, so that the command finds it under /dev.
                source = f"/proc/{box['source']}/root/dev/pts/ptmx" if box else "/dev/ptmx"
                on_failure.callback(os.close, master := os.open(source, _TERMINAL_FLAGS))
                fcntl.ioctl(master, _UNLOCK_TERMINAL, bytes(4))
                after_start.callback(os.close, peer := fcntl.ioctl(master, _OPEN_PEER, _TERMINAL_FLAGS))
                self._outputs, ours, theirs = [master], [master], [peer]
            else:
                ours, theirs = [], []
                for position in range(3):
                    reader, writer = os.pipe()
                    ours.append(reader if position else writer)
                    theirs.append(writer if position else reader)
                    on_failure.callback(os.close, ours[-1])
                    after_start.callback(os.close, theirs[-1])
                self._outputs = ours[1:]
            self._input, self._open, self._unfinished = ours[0], ours, set(self._outputs)
            for descriptor in ours:
                os.set_blocking(descriptor, False)
            if terminal:
                self.resize(terminal)
            self._supervisor = SessionSupervisor(launcher, SessionSpec(process=process), theirs)
            on_failure.pop_all()

    def read(self, timeout_s: float) -> SessionOutput:
        deadline = time.monotonic() + timeout_s
        while True:
            # Nothing of the command is left once its code is known, so what is not in the pipes then never comes.
            code, pieces = self._code, [self._take(descriptor) for descriptor in self._outputs]
            if any(pieces):
                return SessionOutput(stdout=pieces[0], stderr=b"".join(pieces[1:]))
            if code is not None or time.monotonic() >= deadline:
                return SessionOutput(exit_code=code)
            ended = self._supervisor.fileno()
            if ended in streams.readable([*self._unfinished, ended], deadline - time.monotonic()):
                self._code = self._exit_code()

    def _take(self, descriptor: int) -> bytes:
        data = b""
        while len(data) < PIECE_BYTES and descriptor in self._unfinished:
            try:
                data += (piece := os.read(descriptor, PIECE_BYTES - len(data)))
            except BlockingIOError:
                break
            except OSError:  # A terminal's end of file.
                piece = b""
            if not piece:
                self._unfinished.remove(descriptor)
        return data

    def _exit_code(self) -> int:
        if (code := self._supervisor.news().get("code")) is None:
            raise SeraiError("The command has no exit code: its supervisor was killed.")
        return 128 - code if code < 0 else code

    def write(self, data: bytes, timeout_s: float) -> int:
        return streams.write_some(self._input, data, timeout_s)

    def close_input(self) -> None:
        if self._has_terminal:
            streams.write_some(self._input, streams.END_OF_INPUT, 1)
        else:
            self._open.remove(self._input)
            os.close(self._input)

    def resize(self, size: TerminalSize) -> None:
        if self._has_terminal:
            termios.tcsetwinsize(self._input, (size.rows, size.columns))

    def kill(self) -> None:
        self._supervisor.end()

    def close(self) -> None:
        self._supervisor.close()
        for descriptor in self._open:
            os.close(descriptor)
        # Its own is left only if its supervisor was killed. The task's is left by a supervisor of an earlier release.
        for folder in self._own_cgroups:
            cgroup.destroy(folder if self._task.alive() else folder.rpartition("/")[0])
