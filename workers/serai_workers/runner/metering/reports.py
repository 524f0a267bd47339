"""Sends the cluster a sample of the machine and its tasks every few seconds."""

import threading
from collections.abc import Iterable

import psutil
import structlog

from serai.model.allocation import TaskState
from serai.model.job import Task
from serai.model.problem import SeraiError, UnavailableError
from serai.model.usage import (
    MAX_INTERVAL_S,
    MAX_TASKS_A_GROUP,
    AllocationSample,
    MachineSample,
    NodeSample,
    TaskSample,
    highest,
    memory_limit_mb,
)
from serai.node_api.protocol import NodeApi
from serai_workers.runner.allocation.runner import AllocationRunner
from serai_workers.runner.extensions import AllocationContext
from serai_workers.runner.metering.meter import Meter
from serai_workers.runner.metering.sampler import Sampler
from serai_workers.runner.node_allocations import NodeAllocations
from serai_workers.runner.task.environment import cpu_mhz_of

EARLY_SHARE = 0.2
"""A task's start or end is reported early, but no sooner than this share of the interval after the last report."""

log = structlog.get_logger()


def report_forever(api: NodeApi, allocations: NodeAllocations, every_s: float, stopping: threading.Event) -> None:
    """A sample that cannot be sent is dropped, since the next one replaces it."""
    machine, sampler, refusal = MachineMeter(), allocations.sampler, ""
    while True:
        # Where a large fleet's heartbeats are slowed to spare the api workers, so are its samples.
        interval_s = min(max(every_s, api.heartbeat_interval_s), MAX_INTERVAL_S)
        if stopping.wait(EARLY_SHARE * interval_s):
            return
        if machine.has_sampled:
            sampler.news.wait((1 - EARLY_SHARE) * interval_s)
        sampler.news.clear()
        tasks = allocation_samples(allocations.unfinished(), sampler)
        try:
            api.report_usage(NodeSample(interval_s=interval_s, machine=machine.sample(), allocations=tasks))
        except UnavailableError:
            pass  # `ClusterLink` logs it.
        except SeraiError as error:
            if str(error) != refusal:
                log.warning("could not report usage", reason=str(error))
            refusal = str(error)


def allocation_samples(runners: Iterable[AllocationRunner], sampler: Sampler) -> dict[str, AllocationSample]:
    """The tasks that have been measured or wait for a restart, and those that were lately killed for memory."""
    found: dict[str, AllocationSample] = {}
    kills = sampler.recent_kills()

    def add(context: AllocationContext, task: Task, state: TaskState, meter: Meter | None) -> None:
        own = context.allocation
        tasks = found.setdefault(own.id, AllocationSample(own.namespace, own.job_id, own.group, {})).tasks
        kill = kills.pop((own.id, task.name), None)
        if len(tasks) < MAX_TASKS_A_GROUP:
            tasks[task.name] = _task_sample(context, task, state, meter)._replace(oom_killed_at=kill and kill.time)

    for runner in runners:
        for name, each in runner.tasks.items():
            state, meter = each.record.state, sampler.meter((runner.id, name))
            if (meter and meter.latest) or (state.restarts and state.state != "dead"):
                add(runner.context, each.task, state, meter)
    for kill in list(kills.values()):
        add(kill.context, kill.task, TaskState(), None)
    return found


def _task_sample(context: AllocationContext, task: Task, state: TaskState, meter: Meter | None) -> TaskSample:
    resources = task.resources
    sample = TaskSample(
        requested_cpu_mhz=cpu_mhz_of(context, task),
        requested_memory_mb=resources.memory_mb,
        memory_limit_mb=memory_limit_mb(resources.memory_mb, resources.memory_max_mb),
        restarts=state.restarts,
        peak_cpu_mhz=state.peak_cpu_mhz,
        peak_memory_bytes=state.peak_memory_bytes,
    )
    if not (meter and (latest := meter.latest)):
        return sample
    return sample._replace(
        cpu_s=round(meter.cpu_s, 3),
        cpu_mhz=latest.cpu_mhz,
        memory_bytes=latest.memory_bytes,
        peak_cpu_mhz=highest(state.peak_cpu_mhz, meter.peak_cpu_mhz),
        peak_memory_bytes=highest(state.peak_memory_bytes, meter.peak_memory_bytes),
    )


class MachineMeter:
    def __init__(self) -> None:
        self._last, self.has_sampled = _cpu_times(), False

    def sample(self) -> MachineSample:
        (last_busy_s, last_idle_s), self._last, self.has_sampled = self._last, _cpu_times(), True
        busy_s, idle_s = max(0, self._last[0] - last_busy_s), max(0, self._last[1] - last_idle_s)
        memory, share = psutil.virtual_memory(), busy_s / ((busy_s + idle_s) or 1)
        return MachineSample(round(self._last[0], 2), round(share, 4), memory.total - memory.available, memory.total)


def _cpu_times() -> tuple[float, float]:
    """The seconds that all cores together have been busy, and idle. Time that a hypervisor took counts as busy."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq + times.steal, times.idle + times.iowait
