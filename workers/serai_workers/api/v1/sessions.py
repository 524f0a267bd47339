"""Commands and actions inside a task, over Nomad's WebSocket."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, WebSocket
from pydantic import Field, ValidationError
from pydantic import Json as FromJson

from serai.client.task_session import TaskSession
from serai.cluster.task_sessions import EXECUTE
from serai.model.problem import NotFoundError, SeraiError
from serai.model.stored_form import first_error
from serai.security.rules import READ_JOBS
from serai_workers.api import exec_stream
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.queries import Query
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.http.rules import needs
from serai_workers.api.shapes.common import Json

routes = Routes("Allocations")
sockets = APIRouter(prefix="/v1")

_EXEC_PATH, _ACTION_PATH = "/client/allocation/{alloc_id}/exec", "/job/{job_id:path}/action"


class SessionQuery(Query):
    task: str = Field("", description="It may be left out where the group has one main task.")
    tty: bool = False
    ws_handshake: bool = Field(False, description="The token comes in the first message.")

    @property
    def terminal(self) -> tuple[int, int] | None:
        """Its size comes later."""
        return (80, 24) if self.tty else None


class ExecQuery(SessionQuery):
    command: FromJson[list[str]] = Field(description="The program and its arguments, as a JSON list.")


class ActionQuery(SessionQuery):
    action: str
    alloc_id: str = Field(alias="allocID")
    group: str = ""
    command: str = ""
    """Ignored, as in Nomad, whose CLI sends a placeholder."""


Q = TypeVar("Q", bound=SessionQuery)


def _parsed(kind: type[Q], websocket: WebSocket) -> Q:
    try:
        return kind.model_validate(dict(websocket.query_params))
    except ValidationError as error:
        raise SeraiError(f"A query parameter is not valid: {first_error(error)}.") from None


@sockets.websocket(_EXEC_PATH, dependencies=needs(EXECUTE))
async def run_command(websocket: WebSocket, backend: BackendDep, alloc_id: str) -> None:
    query = _parsed(ExecQuery, websocket)
    start = partial(backend.client.execute, alloc_id, query.command, query.task, terminal=query.terminal)
    await exec_stream.serve(websocket, backend, start)


@sockets.websocket(_ACTION_PATH, dependencies=needs(EXECUTE))
async def run_action(websocket: WebSocket, backend: BackendDep, job_id: str) -> None:
    await exec_stream.serve(websocket, backend, _action_of(backend, job_id, _parsed(ActionQuery, websocket)))


def _action_of(backend: Backend, job_id: str, query: ActionQuery) -> Callable[[], TaskSession]:
    def start() -> TaskSession:
        allocation = backend.client.allocation(query.alloc_id)
        if allocation.job_id != job_id or query.group not in ("", allocation.group):
            raise NotFoundError("The allocation is not of that job and group.")
        return backend.client.run_action(allocation.id, query.action, query.task, terminal=query.terminal)

    return start


@routes.router.get(_EXEC_PATH, dependencies=needs(EXECUTE))
async def exec_without_websocket(alloc_id: str) -> None:
    """A WebSocket, with the parameters `command` (a JSON list), `task`, `tty` and `ws_handshake`."""
    raise SeraiError(
        "This route is a WebSocket, and the request did not ask to upgrade. A proxy may have dropped that."
    )


@routes.router.get(_ACTION_PATH, dependencies=needs(EXECUTE))
async def action_without_websocket(job_id: str) -> None:
    """A WebSocket, with the parameters `action`, `allocID`, `task`, `group`, `tty` and `ws_handshake`."""
    await exec_without_websocket("")


@routes.read("/job/{job_id:path}/actions", READ_JOBS)
def list_job_actions(client: ClientDep, job_id: str) -> list[Json]:
    return [
        {
            "Name": each.name,
            "Command": each.command,
            "Args": each.args,
            "TaskName": task.name,
            "TaskGroupName": group.name,
        }
        for group in client.job(job_id).stored.job.groups
        for task in group.tasks
        for each in task.actions
    ]
