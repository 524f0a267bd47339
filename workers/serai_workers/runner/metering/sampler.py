"""Measures every running task from one thread, which sleeps while there is none."""

import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, cast

from serai import threads
from serai.model.allocation import TaskState
from serai.model.job import Task
from serai.model.usage import UsagePoint, highest, memory_limit_mb
from serai_workers.runner.drivers.protocol import Exit, Process
from serai_workers.runner.extensions import AllocationContext
from serai_workers.runner.metering.history import History
from serai_workers.runner.metering.meter import Meter
from serai_workers.runner.metering.readings import Reading

SAMPLE_S = 5.0
MOST_ENDED = 200
"""How many ended tasks keep their history, and how many kills for memory are remembered."""
KILL_SHOWN_S = 600

TaskKey = tuple[str, str]
"""An allocation's ID and a task's name."""


class Measurable(Protocol):
    """What a driver's `Process` has if its use can be measured."""

    in_container: bool
    asks_engine: bool
    """Whether `measure` waits for another program."""

    def measure(self) -> Reading | None:
        """None if it cannot be told just now."""


class OomKill(NamedTuple):
    time: float
    context: AllocationContext
    task: Task


@dataclass
class Watch:
    """A run that is being measured."""

    context: AllocationContext
    task: Task
    process: Measurable
    meter: Meter
    due_at: float

    @property
    def key(self) -> TaskKey:
        return self.context.allocation.id, self.task.name


class Sampler:
    def __init__(self, report_every_s: float) -> None:
        self._every_s = min(SAMPLE_S, report_every_s or SAMPLE_S)
        self._changed = threading.Condition()
        self._watches: dict[TaskKey, Watch] = {}
        self._histories: dict[TaskKey, History] = {}
        """Those of tasks that have ended are in the order of their ends."""
        self._kills: dict[TaskKey, OomKill] = {}
        self._wake_at, self._has_thread = math.inf, False
        self.news = threading.Event()
        """Set when a run gets its first point, when one that had points ends, and when one is killed for memory."""

    def watch(self, context: AllocationContext, task: Task, process: Process) -> Watch | None:
        """Measures the run until `release`. Returns None if its driver cannot."""
        if not hasattr(process, "measure"):
            return None
        measurable = cast(Measurable, process)
        core_mhz = context.node.cpu_mhz / max(1, len(context.node.cores))
        meter = Meter(process.started_at, core_mhz, self._every_s, in_container=measurable.in_container)
        first_pause_s = 0 if measurable.in_container else meter.pause_s(process.started_at)
        watch = Watch(context, task, measurable, meter, time.monotonic() + first_pause_s)
        with self._changed:
            if not self._has_thread:
                threads.keep_running("usage sampler", self._sample_forever)
                self._has_thread = True
            self._watches[watch.key] = watch
            self._schedule(watch, watch.due_at)
        return watch

    def release(self, watch: Watch | None, ending: Exit) -> Exit:
        """Stops measuring a run that has ended. Returns its end with its peaks."""
        if watch is None:
            return ending
        resources, key = watch.task.resources, watch.key
        with self._changed:
            self._watches.pop(key, None)
            ending = watch.meter.with_peaks(ending, memory_limit_mb(resources.memory_mb, resources.memory_max_mb))
            if ending.out_of_memory:
                earlier = [*self.recent_kills().items()][1 - MOST_ENDED :]
                self._kills = dict(earlier) | {key: OomKill(ending.time, watch.context, watch.task)}
                # The rise that killed it may lie wholly between two readings.
                last = UsagePoint(ending.time, watch.meter.last_cpu_mhz(ending), ending.peak_memory_bytes or 0)
                self._histories.setdefault(key, History()).add(last)
            if key in self._histories:
                self._histories[key] = self._histories.pop(key)
                for old in [each for each in self._histories if each not in self._watches][:-MOST_ENDED]:
                    del self._histories[old]
                self.news.set()
        return ending

    def meter(self, key: TaskKey) -> Meter | None:
        """That of the task's current run."""
        watch = self._watches.get(key)
        return watch.meter if watch else None

    def recent_kills(self) -> dict[TaskKey, OomKill]:
        return {key: kill for key, kill in self._kills.items() if time.time() - kill.time < KILL_SHOWN_S}

    def history(self, allocation_id: str) -> dict[str, list[UsagePoint]]:
        with self._changed:
            return {task: each.points() for (name, task), each in self._histories.items() if name == allocation_id}

    def _schedule(self, watch: Watch, due_at: float) -> None:
        watch.due_at = due_at
        if due_at < self._wake_at:
            self._wake_at = due_at
            self._changed.notify()

    def _sample_forever(self) -> None:
        while True:
            with self._changed:
                while (left_s := self._wake_at - time.monotonic()) > 0:
                    self._changed.wait(min(left_s, threading.TIMEOUT_MAX))
                now = time.monotonic()
                due = [each for each in self._watches.values() if each.due_at <= now]
                for each in due:
                    each.due_at = math.inf
                self._wake_at = min((each.due_at for each in self._watches.values()), default=math.inf)
            for each in due:
                # An engine that hangs must not hold up the other tasks' readings.
                if each.process.asks_engine:
                    threads.run_reusing("usage", partial(self._read, each))
                else:
                    self._read(each)

    def _read(self, watch: Watch) -> None:
        reading = None
        with suppress(OSError, ValueError, IndexError):  # The next reading may succeed.
            reading = watch.process.measure()
        with self._changed:
            if self._watches.get(watch.key) is not watch:
                return
            now, meter = time.time(), watch.meter
            is_first = meter.latest is None
            if reading and (point := meter.take(reading, now)):
                self._histories.setdefault(watch.key, History()).add(point)
                if is_first:
                    self.news.set()
            pause_s = meter.pause_s(now)
            due_at = time.monotonic() + pause_s
            # Runs with the same pause fall due together, so that many cost one wake-up.
            self._schedule(watch, round(due_at / pause_s) * pause_s if meter.pause_s(math.inf) == pause_s else due_at)


def after_run(state: TaskState, ending: Exit) -> TaskState:
    """The task's state with the figures of a run that has ended."""
    return state.changed(
        peak_memory_bytes=highest(state.peak_memory_bytes, ending.peak_memory_bytes) or None,
        peak_cpu_mhz=highest(state.peak_cpu_mhz, ending.peak_cpu_mhz),
        oom_kills=state.oom_kills + ending.out_of_memory,
    )
