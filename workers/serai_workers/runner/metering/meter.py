"""One run of a task: when to measure it, and what the readings add up to."""

import math
from dataclasses import replace

from serai.model.usage import UsagePoint, highest
from serai_workers.runner.drivers.protocol import Exit
from serai_workers.runner.metering.readings import Reading

SHORTEST_SPAN_S = 1.0
"""A rate over less would show every program's start as a peak."""
FIRST_PAUSE_S = 0.05
LONGEST_CONTAINER_PAUSE_S = 2.0


class Meter:
    """`in_container` says that the run's cgroup is gone by the time that its end is known.

    Its peak is then only as good as the last reading, so it is read at once, and often. Any other run is left alone
    for its first second, since its supervisor reads the final figures.
    """

    def __init__(self, started_at: float, core_mhz: float, every_s: float, *, in_container: bool) -> None:
        self._started_at, self._core_mhz, self._every_s = started_at, core_mhz, every_s
        self._in_container = in_container
        self.cpu_s, self.peak_memory_bytes = 0.0, 0
        self.peak_cpu_mhz: int | None = None
        self.latest: UsagePoint | None = None
        self._last_cpu_s, self._highest_bytes = 0.0, 0
        self._span_start = started_at, 0.0

    def pause_s(self, now: float) -> float:
        """The time to leave before the next reading."""
        age_s = now - self._started_at
        if self._in_container:
            return min(max(FIRST_PAUSE_S, age_s / 2), LONGEST_CONTAINER_PAUSE_S, self._every_s)
        return min(max(SHORTEST_SPAN_S, age_s / 2), max(SHORTEST_SPAN_S, self._every_s))

    def take(self, reading: Reading, now: float) -> UsagePoint | None:
        """Adds a reading. Returns a new point, if it is time for one."""
        self.cpu_s += max(0, reading.cpu_s - self._last_cpu_s)
        self._last_cpu_s = reading.cpu_s
        self._highest_bytes = max(self._highest_bytes, reading.memory_bytes)
        self.peak_memory_bytes = max(self.peak_memory_bytes, reading.peak_memory_bytes, reading.memory_bytes)
        since, cpu_s = self._span_start
        if now < since:  # The clock was set back.
            self._span_start = now, self.cpu_s
        # Readings come a little early or late.
        if now - since < 0.75 * max(SHORTEST_SPAN_S, min(self._every_s, (since - self._started_at) / 2)):
            return None
        cpu_mhz = self._mhz(self.cpu_s - cpu_s, now - since)
        point = UsagePoint(now, cpu_mhz, self._highest_bytes)
        self.latest = point._replace(memory_bytes=reading.memory_bytes)
        self.peak_cpu_mhz = highest(self.peak_cpu_mhz, cpu_mhz)
        self._span_start, self._highest_bytes = (now, self.cpu_s), 0
        return point

    def with_peaks(self, ending: Exit, limit_mb: int | None) -> Exit:
        """The run's end, with the highest figures that either its driver or this meter has seen."""
        memory = highest(ending.peak_memory_bytes, self.peak_memory_bytes or None)
        if ending.out_of_memory and self._in_container and limit_mb:
            memory = highest(memory, limit_mb << 20)
        cpu_mhz = self.peak_cpu_mhz
        if ending.cpu_s is not None or self.peak_memory_bytes:
            cpu_s, ran_s = max(ending.cpu_s or 0, self.cpu_s), ending.time - self._started_at
            cpu_mhz = highest(cpu_mhz, self._mhz(cpu_s, max(SHORTEST_SPAN_S, ran_s)), self.last_cpu_mhz(ending))
        return replace(ending, peak_memory_bytes=memory, peak_cpu_mhz=cpu_mhz)

    def last_cpu_mhz(self, ending: Exit) -> int:
        """The mean from the last point to the run's end, or else that of the last point."""
        if ending.cpu_s is None:
            return self.latest.cpu_mhz if self.latest else 0
        since, cpu_s = self._span_start
        # The supervisor misses any child that was not waited for, so the readings may have counted more.
        return self._mhz(max(ending.cpu_s, self.cpu_s) - cpu_s, max(SHORTEST_SPAN_S, ending.time - since))

    def _mhz(self, cpu_s: float, span_s: float) -> int:
        return math.ceil(self._core_mhz * cpu_s / span_s)
