"""The commands that operators are running in this machine's tasks."""

import threading
import time
from collections.abc import Callable
from functools import partial

import structlog

from serai import threads
from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError
from serai.model.task_session import LEASE_S, SessionInput, SessionOrder, SessionOutput
from serai_workers.runner.drivers.protocol import Command

MAX_SESSIONS = 16
"""Each holds up to three of the requests that a runner answers at once."""
CHECK_EVERY_S = 0.5

log = structlog.get_logger()


class Session:
    def __init__(self, allocation_id: str, command: Command, *, on_node: bool) -> None:
        self.allocation_id, self.on_node, self._command = allocation_id, on_node, command
        self.heard_at = time.monotonic()
        self.ending = threading.Event()
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._reads, self._last = 0, SessionOutput()
        self._taken_bytes: int | None = 0
        self._closed = False

    def read(self, number: int, hold_s: float) -> SessionOutput:
        with self._reading:
            if number not in (self._reads - 1, self._reads):
                raise SeraiError("The command's output was asked for out of order.")
            if number == self._reads and self._last.exit_code is None:
                if self._closed:
                    raise _gone()
                self._last, self._reads = self._command.read(hold_s), number + 1
            return self._last

    def write(self, given: SessionInput, hold_s: float) -> int | None:
        """Passes on what it has not had yet. Returns how many bytes it has in all, or None if it takes no more."""
        if not (given.data or given.close or given.size):
            return self._taken_bytes
        with self._writing:
            if self._closed:
                return None
            if given.size:
                self._command.resize(given.size)
            if self._taken_bytes is None or not (given.data or given.close):
                return self._taken_bytes
            if given.offset > self._taken_bytes:
                raise SeraiError("A part of the command's input is missing.")
            try:
                if new := given.data[self._taken_bytes - given.offset :]:
                    self._taken_bytes += self._command.write(new, hold_s)
                if given.close and self._taken_bytes == given.offset + len(given.data):
                    self._command.close_input()
                    self._taken_bytes = None
            except OSError:
                self._taken_bytes = None
            return self._taken_bytes

    def kill(self) -> None:
        self._command.kill()

    def close(self) -> None:
        self.kill()
        with self._reading, self._writing:
            self._closed = True
            self._command.close()


class Sessions:
    def __init__(self, lease_s: float = LEASE_S) -> None:
        self._lease_s = lease_s
        self._open: dict[str, Session] = {}
        self._room = threading.Semaphore(MAX_SESSIONS)

    def start(
        self,
        session_id: str,
        open_session: Callable[[], Session],
        task_runs: Callable[[], bool],
    ) -> None:
        # One that has just been ended gives its place back in a moment.
        if not self._room.acquire(timeout=CHECK_EVERY_S):
            raise SeraiError(f"The node already runs {MAX_SESSIONS} commands for operators, which is its limit.")
        try:
            session = self._open[session_id] = open_session()
        except BaseException:
            self._room.release()
            raise
        threads.run_once("session", partial(self._keep, session_id, session, task_runs))

    def find(self, allocation_id: str, order: SessionOrder) -> Session:
        """Also renews its lease."""
        session = self._open.get(order.id)
        if session is None or session.allocation_id != allocation_id:
            raise _gone()
        if session.on_node and not order.on_node:
            raise needs_node_exec()
        session.heard_at = time.monotonic()
        return session

    def _keep(self, session_id: str, session: Session, task_runs: Callable[[], bool]) -> None:
        try:
            while not session.ending.wait(CHECK_EVERY_S):
                if time.monotonic() > session.heard_at + self._lease_s:
                    log.info("ending a command whose operator has gone", allocation=session.allocation_id)
                    break
                if not task_runs():
                    session.kill()
        finally:
            del self._open[session_id]
            self._room.release()
            session.close()


def needs_node_exec() -> PermissionDeniedError:
    return PermissionDeniedError("Permission denied: the task has no isolation, so this needs alloc-node-exec.")


def _gone() -> NotFoundError:
    return NotFoundError(f"The command was ended: its runner restarted, or had no word from you for {LEASE_S} s.")
