"""A task's running process: waiting for its exit, and stopping it."""

import signal
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Protocol, runtime_checkable

from serai import threads
from serai.model.job import SECOND, Task
from serai_workers.runner.drivers.protocol import Exit, Process

KILL_AGAIN_S = 1.0


@runtime_checkable
class _FromImage(Protocol):
    stop_signal: int
    """The signal that a container's image wants to be stopped with, or 0."""


def signal_named(name: str) -> signal.Signals | None:
    return signal.Signals.__members__.get(name.upper())


class Running:
    def __init__(self, process: Process, on_exit: Callable[[], None]) -> None:
        self._process = process
        self.outcome: Future[Exit] = Future()
        self.outcome.add_done_callback(lambda _: on_exit())
        threads.run_reusing("wait", self._wait)

    def _wait(self) -> None:
        try:
            self.outcome.set_result(self._process.wait())
        except Exception as error:
            reason = f"the runner could not follow it ({error}), and killed it"
            try:
                self._process.signal(signal.SIGKILL)
            finally:
                self.outcome.set_result(Exit(time.time(), reason=reason))

    def stop(self, task: Task, usual_signal: signal.Signals, on_timeout: Callable[[], None]) -> bool:
        """Stops the process, and returns once it has ended. False if it ended by itself, before any signal."""
        if self._ends_within(task.shutdown_delay_ns / SECOND):
            return False
        of_image = self._process.stop_signal if isinstance(self._process, _FromImage) else 0
        self._process.signal(signal_named(task.kill_signal) or of_image or usual_signal)
        if not self._ends_within(task.kill_timeout_ns / SECOND):
            on_timeout()
            self.kill()
        return True

    def kill(self) -> None:
        """Returns once it has ended. A signal can be lost while the engine is away, so it is repeated."""
        while not self.outcome.done():
            self._process.signal(signal.SIGKILL)
            self._ends_within(KILL_AGAIN_S)

    def _ends_within(self, timeout_s: float) -> bool:
        return bool(wait([self.outcome], timeout_s).done)
