"""Carrying out an operator's requests for files, signals and commands."""

import time
from functools import partial

import structlog

from serai.model.drivers.kinds import is_isolated
from serai.model.problem import NotFoundError, SeraiError
from serai.model.runner_request import RunnerReply, RunnerRequest
from serai.model.task_files import FileOrder
from serai.model.task_session import SessionInput, SessionOrder
from serai_workers.runner.inspection import files
from serai_workers.runner.inspection.sessions import Session, Sessions, needs_node_exec
from serai_workers.runner.node_allocations import NodeAllocations
from serai_workers.runner.task.process import signal_named
from serai_workers.runner.task.runner import TaskRunner

HOLD_S = 2.0
POLL_S = 0.1

_sessions = Sessions()
log = structlog.get_logger()


def carry_out(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    if request.files:
        return _files(request.allocation_id, request.files, allocations)
    if not (order := request.session):
        return _signal(request, allocations)
    if order.kind == "start":
        return _start(request, order, allocations)
    session = _sessions.find(request.allocation_id, order)
    if order.kind == "read":
        return RunnerReply(printed=session.read(order.number, HOLD_S))
    if order.kind == "write":
        return RunnerReply(taken_bytes=session.write(order.input or SessionInput(), HOLD_S))
    session.ending.set()
    return RunnerReply()


def _files(allocation_id: str, order: FileOrder, allocations: NodeAllocations) -> RunnerReply:
    deadline = time.monotonic() + HOLD_S * order.wait
    while True:
        folders, states = allocations.find(allocation_id)
        if order.kind == "list":
            return RunnerReply(files=tuple(files.entries(folders.root, order.path)))
        if order.kind == "stat":
            return RunnerReply(files=(files.describe(folders.root, order.path),))
        ended = all(state.state == "dead" for state in states.values())
        piece = files.read(folders.root, order)
        if piece.data or piece.offset != order.offset or ended or time.monotonic() >= deadline:
            return RunnerReply(piece=piece.changed(ended=ended))
        time.sleep(POLL_S)


def _tasks(request: RunnerRequest, allocations: NodeAllocations) -> list[TaskRunner]:
    """The one that the request is for, or all."""
    if (allocation := allocations.running(request.allocation_id)) is None:
        raise SeraiError("The allocation is not running.")
    if request.target and request.target not in allocation.tasks:
        names = ", ".join(allocation.tasks)
        raise NotFoundError(f'The allocation has no task "{request.target[:200]}"; it has {names}.')
    return [task for name, task in allocation.tasks.items() if request.target in ("", name)]


def _signal(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    if not (number := signal_named(request.signal)):
        raise SeraiError(f"There is no signal {request.signal}.")
    signalled = [task.send_signal(number) for task in _tasks(request, allocations)]
    if not any(signalled):
        raise SeraiError("Only a task that is running can be signalled.")
    return RunnerReply()


def _start(request: RunnerRequest, order: SessionOrder, allocations: NodeAllocations) -> RunnerReply:
    task = _tasks(request, allocations)[0]
    record = task.record
    if not task.is_running(record.run):
        raise SeraiError(f'The task "{task.name}" is not running.')
    # The node may run a task with another driver than the job names, as it does a sidecar proxy.
    on_node = not is_isolated(record.driver)
    if on_node and not order.on_node:
        raise needs_node_exec()

    def open_session() -> Session:
        command = task.open_command(record, order.command, order.terminal)
        return Session(request.allocation_id, command, on_node=on_node)

    _sessions.start(order.id, open_session, partial(task.is_running, record.run))
    log.info("running an operator's command", allocation=request.allocation_id, task=task.name)
    return RunnerReply()
