"""What an allocation's own report shows to be wrong. It reads the task events of serai's runner, and Nomad's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from serai.model.allocation import Allocation, FailingCheck, TaskEvent, TaskState
from serai.model.chain import Trouble

SETTLED_S = 60.0
"""A task counts as recovered once it has run for this long, and for twice as long as the run that failed."""
STREAK_GAP_S = 600.0
"""Failures that are further apart are not one trouble."""
TRIGGER_S = 300.0

_START_FAILURES = {
    "Driver Failure",
    "Setup Failure",
    "Failed Artifact Download",
    "Failed Validation",
    "Task hook failed",
}
_FATAL = {"Template Failure", "Script Failure", "Runner Failure"}
_VERDICTS = {"Restarting", "Not Restarting"}


class Symptom(NamedTuple):
    kind: Trouble
    """`failed` stands for any exit that nobody asked for, however often it came."""
    allocation: Allocation
    task: str
    cause: str
    """In the runner's words."""
    since: float
    latest: float
    ongoing: bool
    failures: int = 1
    exit_code: int | None = None
    ran_s: float | None = None
    """How long the run lasted that ended at `latest`."""
    trigger: TaskEvent | None = None
    """The restart or signal that the task was given just before, or that is itself the symptom."""
    check: FailingCheck | None = None
    cut_short: bool = False
    """Its first failures are no longer among the task's events, so it may be older than `since`."""


class _Failure(NamedTuple):
    kind: Trouble
    event: TaskEvent
    ran_s: float | None = None


def symptoms_of(allocation: Allocation, now: float) -> list[Symptom]:
    """One for each task that has failed or was restarted, and for each failing check."""
    state = allocation.state
    found = [each for task in state.tasks if (each := _of_task(allocation, task, now))]
    for check in state.failing_checks if allocation.live else ():
        task = check.task or _busiest_task(allocation)
        cause = f'The check "{check.name}" of service "{check.service}" is {check.status}: {check.output}'
        trigger = _trigger(state.tasks[task].events, check.since) if task in state.tasks else None
        found = [each for each in found if (each.task, each.kind) != (task, "unhealthy")]
        if not any(each.ongoing for each in found):
            found.append(
                Symptom("unhealthy", allocation, task, cause, check.since, now, True, trigger=trigger, check=check)
            )
    if state.healthy is False and all(each.kind == "restarted" for each in found):
        events = (event for task in state.tasks.values() for event in task.events if event.type == "Alloc Unhealthy")
        cause = next((event.message for event in events), state.description) or "It was reported as unhealthy"
        at = state.healthy_at or state.modified_at
        cause = cause.removeprefix("Unhealthy: ")
        found.append(Symptom("unhealthy", allocation, _busiest_task(allocation), cause, at, at, False))
    if state.status == "failed" and all(each.kind == "restarted" for each in found):
        cause, at = state.description or "It was reported as failed, with no reason", state.modified_at
        found.append(Symptom("failed", allocation, "", cause, at, at, _awaits_replacement(allocation)))
    return found


def _busiest_task(allocation: Allocation) -> str:
    """The task that a group's check most likely tests."""
    tasks = allocation.state.tasks
    return min(tasks, key=lambda name: (name.startswith("connect-"), tasks[name].state != "running"), default="")


def _awaits_replacement(allocation: Allocation) -> bool:
    return allocation.desired_status == "run" and not allocation.next_id


def _of_task(allocation: Allocation, task: str, now: float) -> Symptom | None:
    state = allocation.state.tasks[task]
    streak = _last_streak(list(_failures(state)))
    asked = next((each for each in reversed(state.events) if _is_asked_restart(each)), None)
    if streak:
        last = streak[-1]
        ongoing = _is_ongoing(allocation, state, streak, now)
        if ongoing or state.failed or not asked or asked.time <= last.event.time:
            count, event = _count(state, streak), last.event
            cut_short = count > len(streak)
            since = allocation.created_at if cut_short and not allocation.healthy else streak[0].event.time
            facts = count, event.exit_code, last.ran_s, _trigger(state.events, streak[0].event.time)
            return Symptom(
                last.kind, allocation, task, event.message, since, event.time, ongoing, *facts, cut_short=cut_short
            )
    if asked:
        return Symptom("restarted", allocation, task, asked.message, asked.time, asked.time, False, trigger=asked)
    return None


def _count(state: TaskState, streak: Sequence[_Failure]) -> int:
    """How often it has failed, where the streak may have begun before the events that are kept."""
    restarts_seen = sum(each.type == "Restarting" for each in state.events)
    from_the_start = not any(
        each.type == "Restarting" and each.time < streak[0].event.time for each in state.events[1:]
    )
    return len(streak) + (max(0, state.restarts - restarts_seen) if from_the_start else 0)


def _failures(state: TaskState) -> Iterator[_Failure]:
    asked, started_at = False, None
    for event, following in zip(state.events, (*state.events[1:], None), strict=False):
        judged = following is not None and following.type in _VERDICTS and "group's tasks" not in following.message
        ran_s = None if started_at is None else event.time - started_at
        if event.type == "Started":
            asked, started_at = False, event.time
        elif event.type in ("Killing", "Restart Signaled"):
            if _is_check_restart(event):
                yield _Failure("unhealthy", event, ran_s)
            asked = True
        elif event.type == "Terminated":
            if " MB of memory" in event.message or "OOM Killed" in event.message:
                yield _Failure("out-of-memory", event, ran_s)
            elif "its time limit" in event.message or (not asked and (event.exit_code != 0 or judged)):
                yield _Failure("failed", event, ran_s)
        elif event.type in _FATAL:
            yield _Failure("failed" if state.started_at else "cannot-start", event)
        # A runner also logs as a failure of the setup what it then goes on without.
        elif event.type in _START_FAILURES and (judged or (following is None and state.state != "running")):
            yield _Failure("cannot-start", event)


def _last_streak(failures: list[_Failure]) -> list[_Failure]:
    start = max((at for at, each in enumerate(failures) if (each.ran_s or 0) > STREAK_GAP_S), default=0)
    return failures[start:]


def _is_ongoing(allocation: Allocation, state: TaskState, streak: Sequence[_Failure], now: float) -> bool:
    if not allocation.live:
        return state.failed and _awaits_replacement(allocation)
    if state.state != "running":
        return state.failed or (state.state == "pending" and not state.needs and not _restarting_as_asked(state))
    settled_s = max(SETTLED_S, 2 * (streak[-1].ran_s or 0))
    return len(streak) > 1 and now - streak[-1].event.time < settled_s


def _restarting_as_asked(state: TaskState) -> bool:
    last = next((each for each in reversed(state.events) if each.type in ("Started", "Restart Signaled")), None)
    failed_to_start = any(each.type in _START_FAILURES and last and each.time > last.time for each in state.events)
    return last is not None and _is_asked_restart(last) and not failed_to_start


def _is_check_restart(event: TaskEvent) -> bool:
    return event.type == "Restart Signaled" and event.message.startswith(("The check ", "healthcheck"))


def _is_asked_restart(event: TaskEvent) -> bool:
    return event.type == "Restart Signaled" and not _is_check_restart(event)


def _trigger(events: Sequence[TaskEvent], before: float) -> TaskEvent | None:
    told = (each for each in reversed(events) if _is_asked_restart(each) or each.type in ("Signaling", "Script"))
    return next((each for each in told if 0 <= before - each.time < TRIGGER_S), None)
