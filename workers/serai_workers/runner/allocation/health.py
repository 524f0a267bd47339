"""An allocation's health, which deployments and drains wait for, and the checks that restart a task."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from serai.model.allocation import Allocation, TaskState
from serai.model.job import SECOND, Check, Job, Migrate, TaskGroup, Update
from serai.model.job.durations import format_duration
from serai.model.service_instance import CheckResult
from serai_workers.runner.allocation.lifecycle import hook, is_sidecar

GROUP = ""
"""The value that stands for the whole group wherever a task's name is expected."""


class Observation(NamedTuple):
    """A check's latest result. `check` is None for one that the provider added, such as a proxy's."""

    registration_id: str
    task: str
    check: Check | None
    result: CheckResult
    service: str = ""


def policy_of(allocation: Allocation, job: Job, group: TaskGroup) -> Update | Migrate | None:
    """The block by which the allocation's health is judged, or None where the runner does not judge it."""
    policy = group.update if allocation.deployment_id or job.is_system else group.migrate
    return None if job.is_batch or policy is None or policy.health_check == "manual" else policy


def obstacles(group: TaskGroup, states: Mapping[str, TaskState], checks: Sequence[Observation]) -> Iterator[str]:
    """What keeps the allocation from counting as healthy at this moment."""
    for task in group.tasks:
        state = states[task.name]
        may_end = task.lifecycle is not None and not is_sidecar(task)
        if hook(task) != "poststop" and state.state != "running" and not (may_end and state.state == "dead"):
            yield f'the task "{task.name}" is not running'
    for _, _, check, result, _ in checks:
        on_update = check.on_update if check else ""
        tolerated = on_update == "ignore" or (on_update == "ignore_warnings" and result.status == "warning")
        if result.status != "passing" and not tolerated:
            yield f'the check "{result.name}" is {result.status}' + (f": {result.output}" if result.output else "")


class HealthWatch:
    """Decides, once, whether an allocation is healthy under one version of its job."""

    def __init__(self, since: float) -> None:
        self._since = since
        self._good_since: float | None = None
        self._restarts = 0

    def verdict(
        self, policy: Update | Migrate, states: Mapping[str, TaskState], obstacle: str, now: float
    ) -> tuple[bool | None, str]:
        if failed := [name for name, state in states.items() if state.failed]:
            return False, f'the task "{failed[0]}" failed'
        restarts = sum(state.restarts for state in states.values())
        if obstacle:
            self._good_since = None
        elif self._good_since is None or restarts != self._restarts:
            self._good_since = now
        self._restarts = restarts
        if self._good_since is not None and now >= self._good_since + policy.min_healthy_time_ns / SECOND:
            return True, ""
        if now >= self._since + policy.healthy_deadline_ns / SECOND:
            cause = obstacle or f"it did not stay healthy for {format_duration(policy.min_healthy_time_ns)}"
            return False, f"after its healthy_deadline of {format_duration(policy.healthy_deadline_ns)}, {cause}"
        return None, ""


class RestartWatch:
    """Carries out `check_restart`. Results are polled, so a run of failures is measured in time."""

    def __init__(self) -> None:
        self._failing_since: dict[tuple[str, str], float] = {}

    def due(
        self, checks: Sequence[Observation], states: Mapping[str, TaskState], now: float
    ) -> Iterator[tuple[str, str]]:
        """The tasks to restart, each with the reason. A group's check that names no task gives `GROUP`."""
        earlier, self._failing_since = self._failing_since, {}
        for registration_id, task, check, result, _ in checks:
            if not (check and (policy := check.check_restart) and policy.limit > 0):
                continue
            named = [states[task]] if task in states else list(states.values())
            started = [state.started_at or 0 for state in named if state.state == "running"]
            failing = result.status == "critical" or (result.status == "warning" and not policy.ignore_warnings)
            if not failing or not started or now < max(started) + policy.grace_ns / SECOND:
                continue
            since = earlier.get((registration_id, check.name), now)
            if now < since + (policy.limit - 1) * check.interval_ns / SECOND:
                self._failing_since[registration_id, check.name] = since
                continue
            reason = f'The check "{check.name}" failed {policy.limit} time(s) in a row: {result.output}'
            yield task if task in states else GROUP, reason
