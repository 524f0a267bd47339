"""Requests to a node's runner. They pass through Redis, so a runner listens on no port."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError

from serai.model.problem import UnavailableError
from serai.model.record import new_id
from serai.model.runner_request import RunnerReply, RunnerRequest
from serai.store.redis import keys
from serai.store.redis.connection import Command, Store

REPLY_TIMEOUT_S = 10
BLOCK_S = 2
MAX_HANDED_OVER = 16


class NoReplyError(UnavailableError):
    """The runner did not answer in time."""


def ask(store: Store, node_id: str, node_name: str, request: RunnerRequest) -> RunnerReply:
    request = request.changed(id=new_id())
    _send(store, node_id, request)
    deadline = time.monotonic() + REPLY_TIMEOUT_S
    while time.monotonic() < deadline:
        if found := store.call("BLPOP", keys.runner_reply(request.id), BLOCK_S):
            return RunnerReply.model_validate_json(found[1])
    raise NoReplyError(f'The runner of node "{node_name}" did not answer within {REPLY_TIMEOUT_S} s.')


def take_reply(store: Store, request_id: str) -> RunnerReply | None:
    """The reply to a request of `send_once`, if it has come. It never blocks."""
    if (text := store.call("LPOP", keys.runner_reply(request_id))) is None:
        return None
    store.call("DEL", keys.request_sent(request_id), keys.runner_reply(request_id))
    return RunnerReply.model_validate_json(text)


def is_on_its_way(store: Store, request_id: str) -> bool:
    return bool(store.call("EXISTS", keys.request_sent(request_id)))


def send_once(store: Store, node_id: str, request: RunnerRequest) -> None:
    """Sends a request that has its `id`. It `is_on_its_way` until its reply is taken, or is overdue."""
    _send(store, node_id, request, ("SET", keys.request_sent(request.id), 1, "EX", REPLY_TIMEOUT_S))


def _send(store: Store, node_id: str, request: RunnerRequest, *also: Command) -> None:
    text = request.changed(expires_ms=store.now_ms() + REPLY_TIMEOUT_S * 1000).model_dump_json(exclude_defaults=True)
    notice = ("PUBLISH", keys.NODE_NOTICES, f"request {node_id}")
    _push_expiring(store, keys.runner_requests(node_id), text, notice, *also)


def next_request(store: Store, node_id: str) -> RunnerRequest | None:
    """The next request for the node's runner. None if none comes within `BLOCK_S`, or if it has expired."""
    if not (found := store.call("BLPOP", keys.runner_requests(node_id), BLOCK_S)):
        return None
    request = RunnerRequest.model_validate_json(found[1])
    return request if request.expires_ms > store.now_ms() else None


def answer(store: Store, request: RunnerRequest, reply: RunnerReply) -> None:
    _push_expiring(store, keys.runner_reply(request.id), reply.model_dump_json(exclude_defaults=True))


def hand_over(store: Store, node_id: str) -> list[RunnerRequest]:
    """Takes the requests that wait for the node, without blocking, and records that it is the one to answer them."""
    if not (texts := store.call("LPOP", keys.runner_requests(node_id), MAX_HANDED_OVER)):
        return []
    now_ms, found = store.now_ms(), []
    for text in texts:
        with suppress(ValidationError):  # A newer release sent it.
            found.append(RunnerRequest.model_validate_json(text))
    live = [request for request in found if request.expires_ms > now_ms]
    _write(store, [("SET", keys.request_taker(request.id), node_id, "EX", REPLY_TIMEOUT_S) for request in live])
    return live


def answer_if_handed_over(store: Store, node_id: str, request: RunnerRequest, reply: RunnerReply) -> None:
    """Passes on the reply, once, if the request was handed to this node. Any other is dropped."""
    if store.call("GET", keys.request_taker(request.id)) == node_id:
        text, done = reply.model_dump_json(exclude_defaults=True), ("DEL", keys.request_taker(request.id))
        _push_expiring(store, keys.runner_reply(request.id), text, done)


def _push_expiring(store: Store, key: str, text: str, *then: Command) -> None:
    _write(store, [("RPUSH", key, text), ("EXPIRE", key, REPLY_TIMEOUT_S), *then])


def _write(store: Store, commands: Sequence[Command]) -> None:
    """Runs the commands atomically. A full Redis takes them too, since what they write expires."""
    store.script("transient", json.dumps([list(map(str, command)) for command in commands]))
