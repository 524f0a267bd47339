"""Allocations, the services that they register, and the requests about them that go to a runner."""

import re
from typing import Any, Literal

from serai.cluster.base import OperationsBase, operation, query
from serai.cluster.results import LogChunk
from serai.model.allocation import Allocation, AllocationState
from serai.model.job import TaskGroup
from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError, UnavailableError, not_found
from serai.model.record import job_key
from serai.model.runner_request import LogPosition, RunnerReply, RunnerRequest
from serai.model.service_instance import ServiceInstance
from serai.security.rights import Capability
from serai.security.rules import READ_JOBS, WRITE_NODES, in_some_namespace
from serai.security.workload_rights import READ_SERVICES, is_workload
from serai.store.jobs import allocations, interventions, jobs, services
from serai.store.nodes import nodes, runner_requests
from serai.store.redis import keys


class AllocationOperations(OperationsBase):
    @query(READ_JOBS)
    def allocations(self, namespace: str, prefix: str = "") -> list[Allocation]:
        """Those whose ID starts with the prefix. It reads no others."""
        shown = self._namespace_filter(namespace, "read-job")
        ids = self._store.names(keys.ALLOCATIONS, prefix) if prefix else None
        return [each for each in allocations.load(self._store, ids) if shown(each.namespace)]

    @query(READ_JOBS)
    def job_allocations(self, job: str) -> list[Allocation]:
        self._require_on_job(job, "read-job")
        return allocations.of_job(self._store, job)

    @query(READ_JOBS)
    def job_expects_runners(self, job: str) -> bool:
        """Whether any allocation that is to run is on a node that has, or has had, a runner to report on it."""
        node_ids = {each.node_id for each in self.job_allocations(job) if each.desired_status == "run"}
        return any(node.expects_runner for node in nodes.load(self._store, node_ids).values())

    @query(READ_JOBS)
    def allocation(self, allocation_id: str) -> Allocation:
        return self._allocation(allocation_id, "read-job")

    @operation(WRITE_NODES, repeatable=True)
    def report_allocation(self, allocation_id: str, state: AllocationState) -> None:
        allocations.report_states(self._store, {self._allocation(allocation_id, "alloc-lifecycle").id: state})

    @operation(in_some_namespace("alloc-lifecycle"))
    def stop_allocation(self, allocation_id: str) -> str:
        """Returns the ID of the evaluation that replaces it."""
        return allocations.replace(self._store, self._allocation(allocation_id, "alloc-lifecycle").id).id

    @operation(in_some_namespace("alloc-lifecycle"), cost="waits")
    def restart_allocation(self, allocation_id: str, task: str = "", all_tasks: bool = False) -> None:
        if task and all_tasks:
            raise SeraiError("Name one task or ask for all tasks, and not both.")
        allocation = self._with_runner(self._allocation(allocation_id, "alloc-lifecycle"))
        request = RunnerRequest(action="restart", allocation_id=allocation.id, task=task, all_tasks=all_tasks)
        reply = self._ask_runner(allocation, request)
        allocations.log_restart(self._store, allocation, task)
        if reply.all_tasks != all_tasks:
            raise SeraiError(
                f'Only the running tasks were restarted: upgrade the runner of node "{allocation.node}" to restart all.'
            )

    @operation(in_some_namespace("alloc-lifecycle"), cost="waits")
    def signal_allocation(self, allocation_id: str, signal: str, task: str = "") -> None:
        """Signals one task, or all that are running. The signal's name may lack `SIG`, and be in any letter case."""
        allocation = self._with_runner(self._allocation(allocation_id, "alloc-lifecycle"))
        if not re.fullmatch(r"[A-Z][A-Z0-9]{1,11}", name := signal.strip().upper().removeprefix("SIG")):
            raise SeraiError("Give a signal by its name, such as SIGHUP.")
        check_unicode(task, "The task's name")
        self._ask_newer_runner(allocation, "signal a task", task=task, signal=f"SIG{name}")
        interventions.log_signal(self._store, allocation, task, f"SIG{name}")

    @query(in_some_namespace("read-logs", "read-fs"), cost="waits")
    def read_log(
        self,
        allocation_id: str,
        task: str,
        stream: Literal["stdout", "stderr"],
        offset: int = 0,
        last_lines: int | None = None,
        position: LogPosition | None = None,
        wait: bool = False,
    ) -> LogChunk:
        """One chunk: the first, or the one at the `position` that the last gave. See `RunnerRequest`."""
        allocation = self._allocation(allocation_id, "read-logs", "read-fs")
        if position is None:
            task = _task_with_logs(self._with_runner(allocation), self._group_of(allocation), task)
        where = {"offset": offset, "last_lines": last_lines, "position": position}
        request = RunnerRequest(action="logs", allocation_id=allocation.id, task=task, stream=stream, wait=wait)
        return LogChunk(allocation.id, task, self._ask_runner(allocation, request.changed(**where)))

    @query(READ_SERVICES)
    def services(self, namespace: str, name: str | None = None) -> list[ServiceInstance]:
        """A workload may read those of any namespace that it names."""
        implicit = namespace != "*" and is_workload(self.rights)
        shown = namespace.__eq__ if implicit else self._namespace_filter(namespace, "read-job")
        found = services.load(self._store, None if name is None or namespace == "*" else job_key(namespace, name))
        return [each for each in found if shown(each.namespace) and name in (None, each.name)]

    @query(READ_JOBS)
    def allocation_services(self, allocation_id: str) -> list[ServiceInstance]:
        allocation = self.allocation(allocation_id)
        return services.of_allocation(self._store, allocation.node_id, allocation.id)

    def _allocation(self, allocation_id: str, *any_of: Capability) -> Allocation:
        found = allocations.load(
            self._store, [self._full_id(keys.ALLOCATIONS, "allocation", allocation_id, Allocation)]
        )
        if not found:
            raise not_found("allocation", allocation_id)
        self._require_on_record("allocation", found[0].namespace, *any_of)
        return found[0]

    def _with_runner(self, allocation: Allocation) -> Allocation:
        """Returns the allocation, or raises if there is no runner to ask about it."""
        node = nodes.get(self._store, allocation.node_id)
        if node is None or node.status == "down":
            raise UnavailableError(f'Node "{allocation.node}", which holds this allocation, is down.')
        if not node.has_runner:
            raise SeraiError(f'Node "{node.name}" has no runner: start `serai worker runner` there.')
        return allocation

    def _group_of(self, allocation: Allocation) -> TaskGroup | None:
        stored = jobs.version(self._store, allocation.job_key, allocation.job_version)
        return stored.job.group(allocation.group) if stored else None

    def _ask_runner(self, allocation: Allocation, request: RunnerRequest) -> RunnerReply:
        return _unless_failed(runner_requests.ask(self._store, allocation.node_id, allocation.node, request))

    def _ask_newer_runner(self, allocation: Allocation, aim: str, task: str = "", **order: Any) -> RunnerReply:
        """Sends what a runner of an earlier release may not know: see `RunnerRequest.files`."""
        request = RunnerRequest(action="logs", allocation_id=allocation.id, target=task, **order)
        reply = runner_requests.ask(self._store, allocation.node_id, allocation.node, request)
        if not reply.understood:
            raise SeraiError(
                f'The runner of node "{allocation.node}" is too old to {aim}: '
                "upgrade it, and any api worker that it reaches the cluster through."
            )
        return _unless_failed(reply)


def _unless_failed(reply: RunnerReply) -> RunnerReply:
    if reply.error:
        raise (NotFoundError if reply.missing else PermissionDeniedError if reply.denied else SeraiError)(reply.error)
    return reply


def check_unicode(text: str, what: str) -> None:
    """For text that is to travel as JSON."""
    if re.search("[\ud800-\udfff]", text):
        raise SeraiError(f"{what} is not valid Unicode.")


def chosen_task(allocation: Allocation, group: TaskGroup | None, task: str) -> str:
    """The task that is named, or else the only main one."""
    if task:
        return task
    names = [each.name for each in group.tasks] if group else list(allocation.state.tasks)
    main = [each.name for each in group.tasks if each.lifecycle is None] if group else names
    if len(main) != 1:
        raise SeraiError(f"Name one of the allocation's tasks: {', '.join(names)}.")
    return main[0]


def _task_with_logs(allocation: Allocation, group: TaskGroup | None, task: str) -> str:
    """The `chosen_task`. Raises if it keeps no logs."""
    task = chosen_task(allocation, group, task)
    if group and (found := group.task(task)) and (found.logs.disabled or found.logs.enabled is False):
        raise NotFoundError(f'The task "{task}" keeps no logs: its logs block disables them.')
    return task
