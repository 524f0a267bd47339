"""Answers requests for logs, restarts, measurements, volumes and disks, and passes on those for `inspection`."""

import base64
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog
from pydantic import ValidationError

from serai import threads
from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError
from serai.model.runner_request import DiskPiece, LogPosition, RunnerReply, RunnerRequest
from serai.node_api.protocol import NodeApi
from serai.retry import CLUSTER, retry
from serai_workers.runner import usage
from serai_workers.runner.inspection import orders
from serai_workers.runner.node_allocations import NodeAllocations
from serai_workers.runner.state import last_lines
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.local_state import GroupRestart
from serai_workers.runner.storage import host_volumes
from serai_workers.runner.storage.outgoing import OutgoingDisks
from serai_workers.runner.task.logs import PIECE_BYTES, LogReader
from serai_workers.runner.task.messages import sentence

MAX_AT_ONCE = 64
HOLD_S = 2.0
POLL_S = 0.05

_outgoing = OutgoingDisks()
log = structlog.get_logger()


def serve(api: NodeApi, allocations: NodeAllocations) -> None:
    room = threading.Semaphore(MAX_AT_ONCE)

    def handle(request: RunnerRequest) -> None:
        try:
            with suppress(SeraiError):
                # A session's input need not travel back.
                api.answer(request.changed(session=None), reply_to(request, allocations))
        finally:
            room.release()

    while True:
        try:
            if request := retry(api.next_request, CLUSTER, SeraiError):
                room.acquire()
                threads.run_once("request", partial(handle, request))
        except ValidationError:
            log.warning("ignoring a request that this release does not know")


def reply_to(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    if request.tail:
        return _reply_with(_last_lines, request, allocations).changed(understood=True)
    if request.files or request.signal or request.session:
        return _reply_with(orders.carry_out, request, allocations).changed(understood=True)
    handlers = {"logs": _logs, "restart": _restart, "measure": _measure, "volume": _volume, "disk": _disk}
    return _reply_with(handlers[request.action], request, allocations)


def _reply_with(
    handler: Callable[[RunnerRequest, NodeAllocations], RunnerReply],
    request: RunnerRequest,
    allocations: NodeAllocations,
) -> RunnerReply:
    try:
        return handler(request, allocations)
    except (SeraiError, OSError) as error:
        missing, denied = isinstance(error, NotFoundError), isinstance(error, PermissionDeniedError)
        return RunnerReply(error=sentence(error), missing=missing, denied=denied)
    except Exception as error:
        log.exception("could not answer a request", action=request.action, allocation=request.allocation_id)
        return RunnerReply(error=f"The runner failed ({type(error).__name__}); its log has the details.")


def _check_task(name: str, names: list[str]) -> None:
    if name not in names:
        raise NotFoundError(f'The allocation has no task "{name}"; it has {", ".join(names)}.')


def _restart(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    allocation = allocations.running(request.allocation_id)
    if allocation is None or allocation.stopping:
        raise SeraiError("The allocation is not running, so it cannot be restarted.")
    if request.task:
        _check_task(request.task, list(allocation.tasks))
    tasks = [task for name, task in allocation.tasks.items() if request.task in ("", name)]
    if not any(task.begun and task.record.state.state != "dead" for task in tasks):
        raise SeraiError("Only a task that has started, and has not ended, can be restarted.")
    reason = "An operator asked for a restart"
    if request.task:
        allocation.tasks[request.task].end("restart", reason)
    else:
        allocation.restart(GroupRestart(intent="restart", reason=reason, all_tasks=request.all_tasks))
    return RunnerReply(all_tasks=request.all_tasks)


def _measure(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    if request.history:
        return RunnerReply(history=allocations.sampler.history(request.allocation_id))
    if not request.allocation_id:
        return RunnerReply(machine=usage.machine_use())
    allocation = allocations.running(request.allocation_id)
    tasks = allocation.tasks if allocation else {}
    pids = {}
    for name, task in tasks.items():
        # A container that has just gone must not hide the other tasks.
        with suppress(SeraiError):
            if pid := task.pid():
                pids[name] = pid
    return RunnerReply(tasks=usage.task_use(pids))


def _volume(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    assert request.volume is not None
    return RunnerReply(path=str(host_volumes.carry_out(request.volume, allocations.settings)))


def _disk(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    if (folders := allocations.finished(request.allocation_id)) is None:
        return RunnerReply(disk=DiskPiece(delay="it has not stopped"))
    return RunnerReply(disk=_outgoing.piece(folders, request.tasks, request.offset))


def _last_lines(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    folders, states = allocations.find(request.allocation_id)
    _check_task(request.target, list(states))
    running = allocations.running(request.allocation_id)
    secrets = running.secret_values() if running else ()
    return RunnerReply(output=last_lines.of(folders, request.target, secrets))


def _logs(request: RunnerRequest, allocations: NodeAllocations) -> RunnerReply:
    deadline = time.monotonic() + HOLD_S * request.wait
    position = request.position
    while True:
        folders, state = allocations.find(request.allocation_id)
        _check_task(request.task, list(state))
        ended = state[request.task].state == "dead"
        data, position = _read(request, folders, position)
        if data or ended or time.monotonic() >= deadline:
            text = base64.b64encode(data).decode()
            return RunnerReply(data_base64=text, position=position, more=len(data) == PIECE_BYTES, ended=ended)
        time.sleep(POLL_S)


def _read(request: RunnerRequest, folders: Folders, position: LogPosition | None) -> tuple[bytes, LogPosition]:
    try:
        with folders.logs() as folder:
            reader = LogReader(folder, request.task, request.stream)
            if position is None:
                lines = request.last_lines
                position = reader.at_offset(request.offset) if lines is None else reader.at_last_lines(lines)
            return reader.read(position)
    except FileNotFoundError:
        return b"", position or LogPosition()
