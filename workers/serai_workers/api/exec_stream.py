"""Carries a command's input and output between Nomad's WebSocket frames and its session."""

import asyncio
import base64
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from anyio import to_thread
from fastapi import WebSocket, WebSocketDisconnect
from pydantic import Base64Bytes, BaseModel, ValidationError
from starlette.websockets import WebSocketState

from serai.client.task_session import TaskSession
from serai.model.problem import PermissionDeniedError, SeraiError
from serai_workers.api.backend import Backend
from serai_workers.api.http.errors import StatusError
from serai_workers.api.shapes.common import Json

T = TypeVar("T")

HEARTBEAT_S = 5
"""A client that has gone is noticed by a write, since nothing is read while the command's input is full."""
FAILED = 1011
_MAX_REASON_BYTES = 123


class _Input(BaseModel):
    data: Base64Bytes | None = None
    close: bool = False


class _Size(BaseModel):
    height: int = 0
    width: int = 0


class _Frame(BaseModel):
    """An empty one is a heartbeat."""

    stdin: _Input | None = None
    tty_size: _Size | None = None


async def serve(websocket: WebSocket, backend: Backend, start: Callable[[], TaskSession]) -> None:
    """Returns once the command has ended, or has been ended because its client has gone."""
    room = backend.session_room
    if room.locked():
        raise StatusError(429, "This api worker carries as many commands as it can. Try again, or start another.")
    async with room:
        # A client tries again when the upgrade fails, so nothing is started before that.
        await websocket.accept()
        with suppress(WebSocketDisconnect):
            try:
                await _Stream(websocket, backend, await _in_thread(backend, start)).carry()
            except SeraiError as error:
                await _fail(websocket, str(error))


async def _in_thread(backend: Backend, call: Callable[[], T]) -> T:
    return await to_thread.run_sync(call, limiter=backend.session_threads, abandon_on_cancel=True)


def _is_open(websocket: WebSocket) -> bool:
    return WebSocketState.DISCONNECTED not in (websocket.client_state, websocket.application_state)


async def _fail(websocket: WebSocket, reason: str) -> None:
    if _is_open(websocket):
        if len(whole := reason.encode(errors="replace")) > _MAX_REASON_BYTES:
            await websocket.send_json({"stderr": {"data": base64.b64encode(whole + b"\r\n").decode()}})
        await websocket.close(FAILED, whole.decode())


class _Stream:
    def __init__(self, websocket: WebSocket, backend: Backend, session: TaskSession) -> None:
        self._websocket, self._backend, self._session = websocket, backend, session

    async def carry(self) -> None:
        tasks = [asyncio.create_task(each) for each in (self._output(), self._input(), self._heartbeats())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await _in_thread(self._backend, self._session.close)
        done.pop().result()

    async def _output(self) -> None:
        while self._session.exit_code is None:
            piece = await _in_thread(self._backend, self._session.read)
            for name, data in (("stdout", piece.stdout), ("stderr", piece.stderr)):
                if data:
                    await self._send({name: {"data": base64.b64encode(data).decode()}})
        for name in ("stdout", "stderr"):
            await self._send({name: {"close": True}})
        await self._send({"exited": True, "result": {"exit_code": self._session.exit_code}})
        await self._websocket.close()

    async def _input(self) -> None:
        session, run = self._session, partial(_in_thread, self._backend)
        while (message := await self._websocket.receive())["type"] == "websocket.receive":
            try:
                frame = _Frame.model_validate_json(message.get("text") or message.get("bytes") or "{}")
            except ValidationError:
                raise SeraiError('A message is JSON with "stdin" or "tty_size", and its data is base64.') from None
            if size := frame.tty_size:
                await run(partial(session.resize, size.width, size.height))
            if frame.stdin and frame.stdin.data:
                await run(partial(session.write, frame.stdin.data))
            if frame.stdin and frame.stdin.close:
                await run(session.close_input)

    async def _heartbeats(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            if (await self._backend.refreshed(self._websocket)).caller.key != self._backend.caller.key:
                raise PermissionDeniedError("Permission denied: the token's rights have changed.")
            await self._send({})

    async def _send(self, frame: Json) -> None:
        if not _is_open(self._websocket):
            raise WebSocketDisconnect
        await self._websocket.send_json(frame)
