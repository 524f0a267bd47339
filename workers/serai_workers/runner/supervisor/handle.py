"""The runner's side of the launcher and of each supervisor."""

import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import cast

import psutil

from serai.model.problem import SeraiError
from serai_workers.runner.supervisor import cgroup, orders
from serai_workers.runner.supervisor.spec import ENDED_BYTES, Ended, SessionSpec, Spec, Started

MOST_IDLE = 16
SESSION_ANSWER_S = 15
_ANEW = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_SOURCE_ROOT = Path(__file__).parents[3]
_MAIN = "import sys; sys.path.append(sys.argv[1]); from serai_workers.runner.supervisor.launcher import serve; serve()"


class Launcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[socket.socket] = []
        self._start()

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _MAIN, _SOURCE_ROOT],
                stdin=theirs.fileno(),
                # Whatever reads the runner's output would otherwise wait for every supervisor to end.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )

    def order(self, spec: Spec | SessionSpec, descriptors: Sequence[int]) -> socket.socket:
        """Gives the order to an idle supervisor, or else to a new one. Returns the socket on which it answers."""
        while True:
            with self._lock:
                channel = self._idle.pop() if (was_idle := bool(self._idle)) else self._fork()
            try:
                orders.send(channel, spec, descriptors)
            except OSError:
                channel.close()
                if not was_idle:
                    raise
            else:
                return channel

    def _fork(self) -> socket.socket:
        if self._process.poll() is not None:
            self._socket.close()
            self._start()
        ours, theirs = socket.socketpair()
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            socket.send_fds(self._socket, [b"!"], [theirs.fileno()])
            on_failure.pop_all()
        return ours

    def keep(self, channel: socket.socket) -> None:
        """Keeps the socket of a supervisor whose task has ended, for the next order."""
        with self._lock:
            self._idle.append(channel)
            if len(self._idle) > MOST_IDLE:
                self._idle.pop(0).close()

    def close(self) -> None:
        for channel in (self._socket, *self._idle):
            channel.close()
        self._process.wait()


class SessionSupervisor:
    """A handle on the supervisor of an operator's command, which has been started. See `session`."""

    def __init__(self, launcher: Launcher, spec: SessionSpec, streams: Sequence[int]) -> None:
        self._channel = launcher.order(spec, streams)
        self._channel.settimeout(SESSION_ANSWER_S)
        if error := self.news().get("error"):
            self._channel.close()
            raise SeraiError(error)

    def fileno(self) -> int:
        """Readable once the command has ended."""
        return self._channel.fileno()

    def news(self) -> Ended:
        line = b""
        with suppress(OSError):
            while not line.endswith(b"\n") and (byte := self._channel.recv(1)):
                line += byte
        return cast(Ended, json.loads(line)) if line.endswith(b"\n") else Ended(error="the command's supervisor failed")

    def point_out(self, pid: int) -> None:
        self._channel.sendall(str(pid).encode())

    def end(self) -> None:
        """Has the command ended, and returns at once."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns once the command has been ended."""
        self.end()
        self.news()
        self._channel.close()


class Supervisor:
    """A handle on one supervisor. It works through the shared folder, so also on one that an earlier runner started."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._when_done: Callable[[], None] | None = None

    def start(self, launcher: Launcher, spec: Spec, logs_folder: int, container: int | None = None) -> bool:
        """Returns once the task runs, or with False once it has failed to start."""
        os.makedirs(self._folder, exist_ok=True)
        with ExitStack() as stack:
            stack.callback(os.close, folder := os.open(self._folder, os.O_RDONLY))
            with suppress(FileExistsError):
                os.mkfifo("control", 0o600, dir_fd=folder)
            if spec["process"]:
                stack.callback(os.close, ended := os.open("ended", _ANEW, 0o666, dir_fd=folder))
                os.posix_fallocate(ended, 0, ENDED_BYTES)
            stack.callback(os.close, lock := os.open("lock", _ANEW, 0o666, dir_fd=folder))
            # The lock travels with the descriptor, so it is never free while an order is on its way.
            fcntl.flock(lock, fcntl.LOCK_EX)
            channel = launcher.order(spec, [lock, folder, logs_folder, *([] if container is None else [container])])
        runs = False
        with suppress(ConnectionResetError):
            runs = bool(channel.recv(1))
        if runs and spec["process"] and not spec["process"]["sandbox"]:
            self._when_done = partial(launcher.keep, channel)
        else:
            channel.close()
        return runs

    def alive(self) -> bool:
        try:
            self._share_lock(fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def join(self) -> None:
        self._share_lock(0)
        when_done, self._when_done = self._when_done, None
        if when_done:
            when_done()

    def _share_lock(self, flags: int) -> None:
        with suppress(FileNotFoundError), open(f"{self._folder}/lock", "rb", 0) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | flags)

    def signal(self, number: int) -> None:
        # With no supervisor at the other end, the task has ended.
        with suppress(OSError), open(os.open(f"{self._folder}/control", os.O_WRONLY | os.O_NONBLOCK), "wb") as control:
            control.write(bytes([number]))

    def has_started(self) -> bool:
        """Whether the task was started, even if the record of its start is damaged."""
        return os.path.lexists(f"{self._folder}/started") or "code" in (self.ended() or {})

    def started(self) -> Started | None:
        return cast("Started | None", self._read("started", {"pid", "time", "cgroups"}))

    def ended(self) -> Ended | None:
        found = self._read("ended", {"time", "code", "out_of_memory"}, {"time", "error"})
        return cast("Ended | None", found)

    def _read(self, name: str, *shapes: set[str]) -> object:
        """Returns a file's JSON, or None if it is missing, not written yet, or damaged."""
        try:
            with open(f"{self._folder}/{name}", "rb", 0) as file:
                record = json.loads(file.read())
        except (FileNotFoundError, IsADirectoryError, PermissionError, ValueError):
            return None
        return record if isinstance(record, dict) and any(shape <= record.keys() for shape in shapes) else None

    def kill_orphans(self) -> None:
        """End a task whose supervisor was killed, since nothing reads its output or will see it exit."""
        if not (started := self.started()):
            return
        with suppress(psutil.Error, OSError):
            # After a reboot the ID may be another process's. The kernel keeps its boot time in whole seconds.
            if started["pid"] and abs(psutil.Process(started["pid"]).create_time() - started["time"]) < 2:
                os.killpg(started["pid"], signal.SIGKILL)
        for folder in started["cgroups"]:
            cgroup.destroy(folder)
