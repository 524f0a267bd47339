"""The peak memory of a task whose cgroup is gone by the time that its end is known, as a container's is."""

import threading
from typing import Protocol, runtime_checkable

from serai import threads

FIRST_PAUSE_S = 0.05
LONGEST_PAUSE_S = 2.0


@runtime_checkable
class Measurable(Protocol):
    def memory_bytes(self) -> int | None:
        """Its peak so far or, where that is not kept, what it uses now. None if neither can be told."""


class MemoryWatch:
    """Takes readings until `stop`, and more often at first, since many tasks are short."""

    def __init__(self, process: Measurable) -> None:
        self._process, self._stopped = process, threading.Event()
        self._peak_bytes = 0
        threads.run_once("memory", self._follow)

    def stop(self) -> int | None:
        """Returns the highest reading, if there was one."""
        self._stopped.set()
        return self._peak_bytes or None

    def _follow(self) -> None:
        pause_s = 0.0
        while not self._stopped.wait(pause_s):
            self._peak_bytes = max(self._peak_bytes, self._process.memory_bytes() or 0)
            pause_s = min(max(FIRST_PAUSE_S, pause_s * 1.5), LONGEST_PAUSE_S)
