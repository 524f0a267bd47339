"""Restarting a job's allocations, a batch at a time."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

from serai.client.retrying import retry_for
from serai.cluster.operations import ClusterOperations
from serai.model.allocation import Allocation
from serai.model.commands import command_line
from serai.model.job import Job
from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError

TIMEOUT_S = 600
"""For one allocation to run again."""
OUTAGE_S = 30
POLL_S = 0.2
MAX_THREADS = 32


def batch_length(batch_size: int | str, total: int) -> int:
    """For a number, or a share such as `25%`, which is rounded up."""
    found = re.fullmatch(r"([1-9][0-9]{0,8})(%?)", str(batch_size).strip())
    if not found or (found[2] and int(found[1]) > 100):
        raise SeraiError('A batch\'s size is a number above 0, or a share from "1%" to "100%".')
    return max(1, math.ceil(total * int(found[1]) / 100)) if found[2] else int(found[1])


def still_restarting(before: Allocation, now: Allocation, task: str = "") -> list[str]:
    """The tasks that a restart has reached, or the one that it named, and that have not started again yet."""
    if not now.live:
        return []
    return [
        name
        for name, old in before.state.tasks.items()
        if task in ("", name) and old.state != "dead" and old.started_at is not None
        if (new := now.state.tasks.get(name, old)).state != "dead" and new.started_at in (None, old.started_at)
    ]


class JobRestart:
    """Checks what is asked against the job, and chooses the running allocations that it concerns."""

    def __init__(
        self,
        cluster: ClusterOperations,
        job: str,
        *,
        groups: Collection[str] = (),
        tasks: Collection[str] = (),
        all_tasks: bool = False,
        reschedule: bool = False,
        batch_size: int | str = 1,
        tell: Callable[[str], None] = lambda line: None,
    ) -> None:
        self._cluster, self._tasks, self._tell = cluster, tasks, tell
        self._all_tasks, self._reschedule = all_tasks, reschedule
        if tasks and (all_tasks or reschedule):
            raise SeraiError("Tasks can be named only for a restart in place that is not of all tasks.")
        _check(current := cluster.job(job).stored.job, groups, tasks)
        if reschedule and current.type == "sysbatch":
            raise SeraiError("The allocations of a sysbatch job cannot be rescheduled.")
        self.allocations = [
            each
            for each in cluster.job_allocations(job)
            if each.live and each.client_status == "running" and (not groups or each.group in groups)
            if not tasks or not each.state.tasks.keys().isdisjoint(tasks)
        ]
        length = batch_length(batch_size, len(self.allocations))
        self.batches = [self.allocations[start : start + length] for start in range(0, len(self.allocations), length)]

    def run(self, batch: Sequence[Allocation]) -> list[str]:
        """Returns once each allocation runs again or has failed to, with a sentence for each failure."""
        with ThreadPoolExecutor(min(len(batch), MAX_THREADS)) as pool:
            begun = [pool.submit(copy_context().run, self._begin, each) for each in batch]
        failures, deadline = [], time.monotonic() + TIMEOUT_S
        for allocation, start in zip(batch, begun, strict=True):
            try:
                for awaited in start.result():
                    if time.monotonic() > deadline:
                        raise SeraiError(f"After {TIMEOUT_S // 60} minutes, {awaited}.")
                    time.sleep(POLL_S)
            except PermissionDeniedError:
                raise  # Every other batch would be denied too.
            except SeraiError as error:
                failures.append(f'Allocation "{allocation.id[:8]}": {error}')
        return failures

    def _begin(self, chosen: Allocation) -> Iterator[str]:
        """Asks for the restart. Each step of the result looks again, and says what is still awaited."""
        before = self._read(chosen.id)
        name = f'allocation "{before.id[:8]}" of group "{before.group}"'
        if not before.live:
            self._tell(f"Skipping {name}, which has stopped meanwhile")
            return iter(())
        if self._reschedule:
            self._tell(f"Rescheduling {name}")
            return self._await_replacement(before, self._cluster.stop_allocation(before.id))
        named = [task for task in before.state.tasks if task in self._tasks]
        what = ", ".join(f'task "{task}"' for task in named) or ("all tasks" if self._all_tasks else "running tasks")
        self._tell(f"Restarting {what} in {name}")
        for task in named or [""]:
            self._cluster.restart_allocation(before.id, task, self._all_tasks)
        return self._await_tasks(before, named or [""])

    def _await_tasks(self, before: Allocation, named: Sequence[str]) -> Iterator[str]:
        while True:
            now = self._read(before.id)
            _check_runs(now, "It")
            if not (waiting := [name for task in named for name in still_restarting(before, now, task)]):
                break
            yield f'task "{waiting[0]}" has not started again'
        for name, state in now.state.tasks.items():
            ran = name in before.state.tasks and before.state.tasks[name].state == "running"
            if ran and named[0] in ("", name) and state.state == "pending" and state.exit_code:
                raise SeraiError(f'Task "{name}" started again, and exited with code {state.exit_code}.')

    def _await_replacement(self, before: Allocation, eval_id: str) -> Iterator[str]:
        while True:
            # It is read first, since a plan stores the replacement no later than its evaluation.
            evaluation = retry_for(OUTAGE_S, partial(self._cluster.evaluation, eval_id))
            if new_id := self._read(before.id).next_id:
                break
            if before.group in evaluation.failures:
                why = command_line("why", before.job_id, namespace=before.namespace)
                raise SeraiError(f"No node can take its replacement: see `{why}`.")
            if evaluation.status in ("complete", "failed"):
                if new_id := self._successor(before):
                    break
                raise SeraiError(f"It was not replaced: see `serai eval status {eval_id[:8]}`.")
            yield "it has not been replaced"
        name = f'"{new_id[:8]}"'
        while (new := self._read(new_id)).client_status == "pending" and new.live:
            yield f"its replacement {name} has not started"
        _check_runs(new, f"Its replacement {name}")
        self._tell(f'Allocation "{before.id[:8]}" was replaced by {name}, on node "{new.node}"')

    def _successor(self, before: Allocation) -> str:
        """For a system job, whose allocations do not name the next."""
        found = retry_for(OUTAGE_S, partial(self._cluster.job_allocations, before.job_key))
        place = before.group, before.node_id
        later = [each for each in found if (each.group, each.node_id) == place and each.created_at > before.created_at]
        return later[-1].id if later and before.job_type == "system" else ""

    def _read(self, allocation_id: str) -> Allocation:
        return retry_for(OUTAGE_S, partial(self._cluster.allocation, allocation_id))


def _check(job: Job, groups: Collection[str], tasks: Collection[str]) -> None:
    names = [group.name for group in job.groups]
    if unknown := sorted(set(groups).difference(names)):
        raise NotFoundError(f'The job has no group "{unknown[0]}"; it has {", ".join(names)}.')
    known = sorted({task.name for group in job.groups if not groups or group.name in groups for task in group.tasks})
    if unknown := sorted(set(tasks).difference(known)):
        raise NotFoundError(f'No task "{unknown[0]}" is among {", ".join(known)}.')


def _check_runs(allocation: Allocation, subject: str) -> None:
    status = allocation.client_status
    if status in ("failed", "lost", "unknown") or (allocation.desired_status != "run" and status != "complete"):
        state = status if allocation.desired_status == "run" or status != "running" else "being stopped"
        raise SeraiError(f"{subject} is {state}: see `serai why {allocation.id[:8]}`.")
