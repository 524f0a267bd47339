"""What each allocation of a batch job came to, and the outcome that they add up to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from serai.model.allocation import Allocation, TaskState
from serai.model.job import Job
from serai.model.outcome import Attempt, Outcome, TaskResult
from serai.model.stored_job import JobState, StoredJob
from serai.model.wording import counted

_NOT_REPORTED = TaskState()


def attempt_of(allocation: Allocation, job: Job) -> Attempt:
    state, group = allocation.state, job.group(allocation.group)
    ok = state.status == "complete" and not state.interrupted
    names = [task.name for task in group.tasks] if group else list(state.tasks)
    return Attempt(
        id=allocation.id,
        job_version=allocation.job_version,
        group=allocation.group,
        copy_key=allocation.node_id if job.is_system else str(allocation.index),
        created_at=allocation.created_at,
        replaced=allocation.desired_status != "run",
        ok=ok,
        tasks=tuple(_task_result(allocation, name, ok) for name in names),
    )


def _task_result(allocation: Allocation, name: str, all_ok: bool) -> TaskResult:
    state = allocation.state
    task = state.tasks.get(name, _NOT_REPORTED)
    # A runner of an earlier release gives the code only in an event.
    exit_code = task.events[-1].exit_code if task.exit_code is None and task.events else task.exit_code
    ok = all_ok or (exit_code == 0 and task.state == "dead" and not (task.failed or state.interrupted))
    # A script that stands in for a runner reports nothing on tasks.
    tried = task.started_at or task.restarts or task.failed or (not state.tasks and state.status != "pending")
    return TaskResult(
        group=allocation.group,
        task=name,
        index=allocation.index,
        node=allocation.node,
        allocation_id=allocation.id,
        ok=ok,
        exit_code=exit_code,
        attempts=task.restarts + 1 if tried else 0,
        started_at=task.started_at,
        finished_at=task.finished_at,
        peak_memory_bytes=task.peak_memory_bytes,
        error="" if ok else _error(allocation, task),
    )


def _error(allocation: Allocation, task: TaskState) -> str:
    """The cause of the failure. The decision not to restart follows it, and says less."""
    causes = [event.message for event in task.events if event.message and event.type != "Not Restarting"]
    if causes and task.failed:
        return causes[-1]
    state = allocation.state
    return state.description or allocation.desired_description or (causes[-1] if causes else f"It is {state.status}")


def current_version(stored: StoredJob, state: JobState) -> int:
    """The version whose work counts. Stopping a job makes a version that has none of its own."""
    return state.kept.version if state.kept else stored.version - stored.stop


def outcome_of(stored: StoredJob, state: JobState, attempts: Iterable[Attempt]) -> Outcome:
    """The outcome of a job that has ended, without its output. The attempts may be of any versions."""
    job, version = stored.job, current_version(stored, state)
    copies: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        if attempt.job_version == version:
            copies[attempt.group, attempt.copy_key].append(attempt)
    last = [_last_with_totals(tries) for tries in copies.values()]
    places = {group.name: place for place, group in enumerate(job.groups)}
    tasks = sorted(
        (task for attempt in last for task in attempt.tasks),
        key=lambda task: (places.get(task.group, len(places)), task.index, task.node),
    )
    wanted = max(len(last), 0 if job.is_system else sum(group.count for group in job.groups))
    done = sum(attempt.ok for attempt in last)
    # The state's own word comes first, since dependencies go by it. An earlier release wrote none.
    status = state.outcome or ("complete" if done == wanted else "stopped" if stored.stop else "failed")
    reason = "" if status == "complete" else state.outcome_reason or "it was stopped"
    return Outcome(
        namespace=job.namespace,
        job_id=job.id,
        status=status,
        ok=status == "complete",
        reason=_failure(tasks, wanted, done) if status == "failed" else reason,
        finished_at=state.modified_at,
        tasks=tuple(tasks),
    )


def _last_with_totals(tries: Sequence[Attempt]) -> Attempt:
    """The attempt that stands for a copy, with the starts of all of them."""
    if len(tries) == 1:
        return tries[0]
    last = max(tries, key=lambda each: (not each.replaced, each.created_at))
    starts: dict[str, int] = defaultdict(int)
    for task in (task for each in tries for task in each.tasks):
        starts[task.task] += task.attempts
    return last.changed(tasks=tuple(task.changed(attempts=starts[task.task]) for task in last.tasks))


def _failure(tasks: Sequence[TaskResult], wanted: int, done: int) -> str:
    failed = [task for task in tasks if not task.ok]
    count = f"{wanted - done:,} of {counted(wanted, 'allocation')} did not complete"
    if not failed:
        return count
    first = failed[0]
    return first.error if len(tasks) == 1 == wanted else f"{count}; {first.group}[{first.index}]: {first.error}"
