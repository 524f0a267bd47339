"""Connecting this process's input, output and terminal to a command inside a task."""

import os
import queue
import select
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from serai import threads
from serai.client.task_session import TaskSession
from serai.model.problem import SeraiError
from serai.model.task_session import PIECE_BYTES
from serai_workers.cli.display import output

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_RESIZED = object()


class EscapeFilter:
    """Finds the escape character at the start of a line, as ssh does: with a dot it ends the session."""

    def __init__(self, escape: bytes) -> None:
        self._escape, self._at_line_start, self._held = escape, True, False

    def feed(self, typed: bytes) -> tuple[bytes, bool]:
        """What is to be passed on, and whether the session is to end. Typed twice, the character is passed once."""
        passed = bytearray()
        for key in (typed[position : position + 1] for position in range(len(typed))):
            if self._held:
                if key == b".":
                    return bytes(passed), True
                passed += key if key == self._escape else self._escape + key
                self._held = False
            elif self._at_line_start and key == self._escape:
                self._held = True
            else:
                passed += key
            self._at_line_start = key in b"\r\n"
        return bytes(passed), False


def attach(start: Callable[..., TaskSession], *, with_input: bool, terminal: bool | None, escape: bytes) -> int:
    """Starts the command, which takes `terminal=`, and returns its exit code or that of the signal that ended us."""
    if terminal is None:
        terminal = with_input and os.isatty(_STDIN) and os.isatty(_STDOUT)
    if terminal and not (with_input and os.isatty(_STDIN)):
        raise SeraiError("-t needs -i, and a terminal as standard input.")
    # Threads do all that can block, so that a signal or the escape character always gets through.
    outcomes: queue.SimpleQueue[object] = queue.SimpleQueue()
    with ExitStack() as stack:
        session = stack.enter_context(start(terminal=_size() if terminal else None))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, lambda got, _: outcomes.put(128 + got)))
        if terminal:
            stack.enter_context(_raw_mode())
            signal.signal(signal.SIGWINCH, lambda *_: outcomes.put(_RESIZED))
            outcomes.put(_RESIZED)  # It may have changed during the start.
        copy_input = partial(_copy_keys, escape=escape) if terminal else partial(_copy_input, wanted=with_input)
        for work in (_copy_output, copy_input):
            threads.run_once("session", partial(_report, outcomes, partial(work, session)))
        while (outcome := _next(outcomes)) is _RESIZED:
            threads.run_once("resize", partial(_report, outcomes, lambda: session.resize(*_size())))
    if isinstance(outcome, Exception):
        raise outcome
    if isinstance(outcome, str):
        output.line(outcome, err=True)
    return outcome if isinstance(outcome, int) else 0


def _next(outcomes: queue.SimpleQueue[object]) -> object:
    while True:
        # A signal may reach another thread, which would not interrupt an endless wait.
        with suppress(queue.Empty):
            return outcomes.get(timeout=0.2)


def _report(outcomes: queue.SimpleQueue[object], work: Callable[[], object]) -> None:
    try:
        outcome = work()
    except Exception as error:
        outcome = error
    if outcome is not None:
        outcomes.put(outcome)


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(_STDIN)
    return columns or 80, rows or 24


@contextmanager
def _raw_mode() -> Iterator[None]:
    before = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal has been closed.
            termios.tcsetattr(_STDIN, termios.TCSANOW, before)


def _copy_output(session: TaskSession) -> int | None:
    for piece in session:
        for descriptor, data in ((_STDOUT, piece.stdout), (_STDERR, piece.stderr)):
            while data:
                select.select([], [descriptor], [])
                with suppress(BlockingIOError):
                    data = data[os.write(descriptor, data) :]
    return session.exit_code


def _read_input() -> bytes:
    try:
        select.select([_STDIN], [], [])
        return os.read(_STDIN, PIECE_BYTES)
    except OSError:
        return b""


def _copy_input(session: TaskSession, *, wanted: bool) -> None:
    while wanted and (data := _read_input()) and session.write(data):
        pass
    session.close_input()


def _copy_keys(session: TaskSession, *, escape: bytes) -> str:
    """Keys are sent on another thread, so the escape character works while the node does not answer."""
    keys, typed = EscapeFilter(escape), queue.SimpleQueue[bytes]()

    def send() -> None:
        with suppress(SeraiError):  # The reader meets the same error.
            while session.write(typed.get()):
                pass

    threads.run_once("keys", send)
    while data := _read_input():
        passed, ends = keys.feed(data)
        if ends:
            break
        typed.put(passed)
    return "Connection closed"
