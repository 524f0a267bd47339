"""A command that runs inside a task."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

from serai import threads
from serai.client.retrying import retry_for
from serai.cluster.operations import ClusterOperations
from serai.model.problem import SeraiError
from serai.model.task_session import LEASE_S, PIECE_BYTES, SessionInput, SessionOutput, TerminalSize

T = TypeVar("T")

QUIET_S = 3
"""After this long without a request, the runner is told that the command is still wanted."""


class TaskSession:
    """From `Client.execute` and `Client.run_action`. Use it in a `with` block, whose end ends the command.

    Iterating gives the output as it comes: pieces with `stdout` and `stderr`, until `exit_code` is set. One thread
    may do that while another writes. The command waits while its output is not read.
    """

    def __init__(self, cluster: ClusterOperations, allocation_id: str, session_id: str) -> None:
        self._cluster, self._ids = cluster, (allocation_id, session_id)
        self.exit_code: int | None = None
        """Set once all of the output has been read. 128 + N for signal N."""
        self._reads, self._asked_at = 0, time.monotonic()
        self._written_bytes: int | None = 0
        self._writing, self._closed = threading.Lock(), threading.Event()
        threads.run_once("session lease", partial(_keep_alive, weakref.ref(self), self._closed))

    def read(self) -> SessionOutput:
        """The next piece of output, which is empty if there has been none for a moment."""
        if self.exit_code is not None:
            return SessionOutput(exit_code=self.exit_code)
        piece = self._ask(partial(self._cluster.read_session, *self._ids, self._reads))
        self._reads, self.exit_code = self._reads + 1, piece.exit_code
        return piece

    def __iter__(self) -> Iterator[SessionOutput]:
        while self.exit_code is None:
            if (piece := self.read()).stdout or piece.stderr:
                yield piece

    def write(self, data: bytes) -> bool:
        """Returns once the command has taken the input, or with False if it takes no more."""
        with self._writing:
            start = self._written_bytes or 0
            while (offset := self._written_bytes) is not None and offset < start + len(data):
                piece = data[offset - start : offset - start + PIECE_BYTES]
                self._written_bytes = self._send(SessionInput(offset=offset, data=piece))
            return self._written_bytes is not None

    def close_input(self) -> None:
        """On a terminal, that is Ctrl-D."""
        with self._writing:
            if self._written_bytes is not None:
                self._send(SessionInput(offset=self._written_bytes, close=True))
            self._written_bytes = None

    def resize(self, columns: int, rows: int) -> None:
        self._send(SessionInput(size=terminal_size(columns, rows)))

    def communicate(self, data: bytes = b"") -> tuple[bytes, bytes]:
        """Sends `data` as the whole input, and returns all standard output and error. The session is then closed."""

        def send() -> None:
            try:
                self.write(data)
                self.close_input()
            except SeraiError:
                self.close()  # It must not go on with a part of its input, and the reader gets an error too.

        threads.run_once("session input", send)
        with self:  # A session that is left open keeps one of its node's places until its lease ends.
            pieces = list(self)
        return b"".join(each.stdout for each in pieces), b"".join(each.stderr for each in pieces)

    def close(self) -> None:
        """Ends the command and all that it started. If the runner cannot be told, it does that by itself soon."""
        if not self._closed.is_set():
            self._closed.set()
            with suppress(SeraiError):
                self._cluster.end_session(*self._ids)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send(self, given: SessionInput) -> int | None:
        return self._ask(partial(self._cluster.write_session, *self._ids, given))

    def _ask(self, request: Callable[[], T]) -> T:
        def attempt() -> T:
            if self._closed.is_set():
                raise SeraiError("The session has been closed.")
            self._asked_at = time.monotonic()
            return request()

        return retry_for(LEASE_S, attempt)


def terminal_size(columns: int, rows: int) -> TerminalSize:
    if not (0 <= columns < 2**16 and 0 <= rows < 2**16):
        raise SeraiError("A terminal has up to 65,535 columns and rows.")
    return TerminalSize(columns=columns, rows=rows)


def _keep_alive(reference: "weakref.ref[TaskSession]", closed: threading.Event) -> None:
    """It holds the session weakly, so that one which is dropped without being closed ends too."""
    while not closed.wait(QUIET_S / 3) and (session := reference()):
        if time.monotonic() > session._asked_at + QUIET_S:
            with suppress(SeraiError):  # The reader meets the same error.
                session._send(SessionInput())
        del session
