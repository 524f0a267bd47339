"""An operator's command in a container."""

import json
import os
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from docker.errors import NotFound
from docker.utils import parse_host

from serai.host.docker import FAILURES, DockerError
from serai.model.record import new_id
from serai.model.task_session import PIECE_BYTES, SessionOutput, TerminalSize
from serai_workers.runner.drivers import streams
from serai_workers.runner.drivers.docker.engine import Engine
from serai_workers.runner.supervisor.handle import Launcher, SessionSupervisor
from serai_workers.runner.supervisor.spec import SessionSpec
from serai_workers.runner.supervisor.supervise import FRAME_HEADER

START_TIMEOUT_S = 5
POLL_S = 0.02
_MAX_HEAD_BYTES = 16 << 10
_KILL_MARKED = 'for p in /proc/[0-9]*; do grep -qs "$1" "$p/environ" && kill -9 "${p#/proc/}"; done'


class ContainerCommand:
    """Its processes carry a mark in their environment, by which they are found when it is to end."""

    def __init__(
        self, engine: Engine, launcher: Launcher, container: str, argv: Sequence[str], terminal: TerminalSize | None
    ) -> None:
        self._engine, self._container, self._has_terminal = engine, container, terminal is not None
        self._mark = f"SERAI_EXEC_SESSION={new_id()}"
        self._unparsed, self._output_ended = b"", False
        with ExitStack() as on_failure, engine.translating_errors("run the command"):
            details = engine.api.inspect_container(container)
            has_term = any(each.startswith("TERM=") for each in details["Config"].get("Env") or ())
            env = [self._mark, *([f"TERM={streams.TERM}"] if terminal and not has_term else [])]
            created = engine.api.exec_create(container, list(argv), stdin=True, tty=bool(terminal), environment=env)
            self._id = created["Id"]
            self._supervisor = SessionSupervisor(launcher, SessionSpec(mark=self._mark), [])
            on_failure.callback(self._supervisor.close)
            self._socket = on_failure.enter_context(_connect(engine.endpoint.address))
            _start(self._socket, f"/v{engine.api.api_version}/exec/{self._id}/start", terminal)
            self._socket.setblocking(False)
            self._within_reach = self._point_out(details["Id"])
            if terminal:
                self.resize(terminal)
            on_failure.pop_all()

    def _point_out(self, container_id: str) -> bool:
        """Tells the supervisor the command's process ID. False if the runner may not see it, or may not end it."""
        deadline = time.monotonic() + START_TIMEOUT_S
        while not (state := self._state())["Pid"] and not _has_ended(state) and time.monotonic() < deadline:
            time.sleep(POLL_S)
        with suppress(OSError):
            process = Path(f"/proc/{state['Pid']}")
            # A runner that is in a container of its own has other processes under the same numbers.
            if self._mark.encode() in (process / "environ").read_bytes() or (
                container_id in (process / "cgroup").read_text()
            ):
                self._supervisor.point_out(state["Pid"])
                return True
        return False

    def _state(self) -> dict[str, Any]:
        try:
            return dict(self._engine.api.exec_inspect(self._id))
        except NotFound:  # The engine forgets a command with its container, whose end kills it.
            return {"Pid": 0, "Running": False, "ExitCode": 128 + signal.SIGKILL}

    def read(self, timeout_s: float) -> SessionOutput:
        deadline = time.monotonic() + timeout_s
        while not self._output_ended and streams.readable([self._socket.fileno()], deadline - time.monotonic()):
            try:
                data = self._socket.recv(PIECE_BYTES)
            except ConnectionError:  # The engine resets it if input is left unread.
                data = b""
            self._output_ended = not data
            if (output := self._parse(data)) != SessionOutput():
                return output
        while self._output_ended and time.monotonic() < deadline:
            with self._engine.translating_errors("learn how the command ended"):
                if _has_ended(state := self._state()):
                    return SessionOutput(exit_code=state["ExitCode"])
            time.sleep(POLL_S)
        return SessionOutput()

    def _parse(self, data: bytes) -> SessionOutput:
        """Without a terminal, the engine sends both streams on one connection, in frames."""
        if self._has_terminal:
            return SessionOutput(stdout=data)
        data, start, stdout, stderr = self._unparsed + data, 0, bytearray(), bytearray()
        while (body := start + FRAME_HEADER.size) <= len(data):
            stream, size = FRAME_HEADER.unpack_from(data, start)
            if body + size > len(data):
                break
            (stdout if stream == 1 else stderr).extend(data[body : body + size])
            start = body + size
        self._unparsed = data[start:]
        return SessionOutput(stdout=bytes(stdout), stderr=bytes(stderr))

    def write(self, data: bytes, timeout_s: float) -> int:
        return streams.write_some(self._socket.fileno(), data, timeout_s)

    def close_input(self) -> None:
        if self._has_terminal:
            self.write(streams.END_OF_INPUT, 1)
        else:
            self._socket.shutdown(socket.SHUT_WR)

    def resize(self, size: TerminalSize) -> None:
        if self._has_terminal:
            with suppress(*FAILURES):  # It has ended.
                self._engine.api.exec_resize(self._id, size.rows, size.columns)

    def kill(self) -> None:
        self._supervisor.end()

    def close(self) -> None:
        self._supervisor.close()
        self._socket.close()
        api = self._engine.api
        with suppress(*FAILURES):
            # To root, a command is also out of reach if it ended before it was looked for.
            if not self._within_reach and (os.geteuid() or not _has_ended(self._state())):
                killer = api.exec_create(self._container, ["sh", "-c", _KILL_MARKED, "sh", self._mark])
                api.exec_start(killer["Id"], detach=True)


def _has_ended(state: dict[str, Any]) -> bool:
    """Before the start, Docker has no exit code."""
    return not state["Running"] and state["ExitCode"] is not None


def _connect(address: str) -> socket.socket:
    url = urlsplit(str(parse_host(address)))
    if url.scheme != "http+unix":
        return socket.create_connection((url.hostname, url.port or 0), START_TIMEOUT_S)
    with ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(START_TIMEOUT_S)
        connection.connect(f"/{url.netloc}{url.path}")
        on_failure.pop_all()
    return connection


def _start(connection: socket.socket, path: str, terminal: TerminalSize | None) -> None:
    """Starts it, and leaves the connection at its output. The SDK would read ahead, and lose the first of that."""
    size = {"ConsoleSize": [terminal.rows, terminal.columns]} if terminal else {}
    body = json.dumps({"Detach": False, "Tty": bool(terminal), **size})
    headers = f"Host: engine\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    connection.sendall(
        f"POST {path} HTTP/1.1\r\n{headers}\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n{body}".encode()
    )
    head = b""
    while not head.endswith(b"\r\n\r\n") and len(head) < _MAX_HEAD_BYTES and (byte := connection.recv(1)):
        head += byte
    if head.split()[1:2] not in ([b"101"], [b"200"]):
        reason = connection.recv(1000).decode(errors="replace").strip() or "the engine gave no reason"
        raise DockerError(f"could not run the command: {reason}")
