"""Commands and actions that an operator runs inside a task."""

import re
from collections.abc import Sequence

from serai.cluster.allocations import AllocationOperations, check_unicode, chosen_task
from serai.cluster.base import operation
from serai.model.allocation import Allocation
from serai.model.drivers.kinds import is_isolated
from serai.model.job import Task
from serai.model.problem import NotFoundError, SeraiError
from serai.model.record import new_id
from serai.model.runner_request import RunnerReply
from serai.model.task_session import MAX_COMMAND_BYTES, SessionInput, SessionOrder, SessionOutput, TerminalSize
from serai.security.rules import in_some_namespace
from serai.store.jobs import interventions

EXECUTE = in_some_namespace("alloc-exec")
_PROGRAM = re.compile(r"[\w./+-]{1,200}")
"""What may be logged. A whole command line that was quoted as one word may hold a secret."""


class TaskSessionOperations(AllocationOperations):
    @operation(EXECUTE, cost="interacts")
    def start_session(
        self,
        allocation_id: str,
        task: str,
        command: list[str],
        action: str = "",
        terminal: TerminalSize | None = None,
    ) -> tuple[str, str]:
        """Starts the command, or else the task's action of that name. Returns the allocation's ID and the session's."""
        allocation = self._allocation(allocation_id, "alloc-exec")
        found = self._task_of(allocation, task, action)
        if not is_isolated(found.driver):
            self._require(allocation.namespace, "alloc-node-exec")
        argv = _checked(_action_command(found, action) if action else command)
        self._with_runner(allocation)
        # Before the start, so that no command runs without a record.
        program = argv[0] if _PROGRAM.fullmatch(argv[0]) else ""
        interventions.log_exec(self._store, allocation, found.name, program, action, terminal=terminal is not None)
        order = SessionOrder(kind="start", id=new_id(), command=argv, terminal=terminal)
        self._about_session(allocation, order, found.name)
        return allocation.id, order.id

    @operation(EXECUTE, repeatable=True, cost="interacts")
    def read_session(self, allocation_id: str, session_id: str, number: int) -> SessionOutput:
        """Waits a moment for output. See `SessionOrder.number`."""
        order = SessionOrder(kind="read", id=session_id, number=number)
        return self._about_session(self._allocation(allocation_id, "alloc-exec"), order).printed or SessionOutput()

    @operation(EXECUTE, repeatable=True, cost="interacts")
    def write_session(self, allocation_id: str, session_id: str, given: SessionInput) -> int | None:
        """Returns how many bytes of input the command has taken in all, or None if it takes no more."""
        order = SessionOrder(kind="write", id=session_id, input=given)
        return self._about_session(self._allocation(allocation_id, "alloc-exec"), order).taken_bytes

    @operation(EXECUTE, repeatable=True, cost="interacts")
    def end_session(self, allocation_id: str, session_id: str) -> None:
        """Ends the command and all that it started."""
        self._about_session(self._allocation(allocation_id, "alloc-exec"), SessionOrder(kind="end", id=session_id))

    def _task_of(self, allocation: Allocation, name: str, action: str) -> Task:
        if not (group := self._group_of(allocation)):
            raise NotFoundError("The allocation's version of the job is no longer stored.")
        offering = [task for task in group.tasks if any(each.name == action for each in task.actions)]
        if not name and len(offering) == 1:
            return offering[0]
        if not (found := group.task(name := chosen_task(allocation, group, name))):
            names = ", ".join(task.name for task in group.tasks)
            raise NotFoundError(f'The allocation has no task "{name[:200]}"; it has {names}.')
        return found

    def _about_session(self, allocation: Allocation, order: SessionOrder, task: str = "") -> RunnerReply:
        check_unicode(order.id, "The session's ID")
        order = order.changed(on_node=self.rights.in_namespace(allocation.namespace, "alloc-node-exec"))
        return self._ask_newer_runner(allocation, "run commands in a task", task=task, session=order)


def _action_command(task: Task, name: str) -> list[str]:
    for action in task.actions:
        if action.name == name:
            return [action.command, *action.args]
    names = ", ".join(action.name for action in task.actions) or "none"
    raise NotFoundError(f'The task "{task.name}" has no action "{name[:200]}"; it has {names}.')


def _checked(command: Sequence[str]) -> tuple[str, ...]:
    if not command or not command[0]:
        raise SeraiError("Name a command to run.")
    check_unicode(whole := " ".join(command), "The command")
    if "\0" in whole or len(whole.encode()) > MAX_COMMAND_BYTES:
        raise SeraiError(f"A command has at most {MAX_COMMAND_BYTES >> 10} KiB, and no NUL.")
    return tuple(command)
