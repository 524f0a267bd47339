"""Asks several runners at once for the last lines of tasks, and waits only briefly for any."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from serai.model.record import new_id
from serai.model.runner_request import RunnerReply, RunnerRequest
from serai.store.nodes import runner_requests
from serai.store.redis.connection import Store

WAIT_S = 3.0
POLL_S = 0.02


class TaskOnNode(NamedTuple):
    node_id: str
    allocation_id: str
    task: str


def ask(store: Store, tasks: Sequence[TaskOnNode]) -> dict[TaskOnNode, RunnerReply]:
    """The replies that came within `WAIT_S`."""
    waiting = {new_id(): each for each in dict.fromkeys(tasks)}
    for request_id, (node_id, allocation_id, task) in waiting.items():
        request = RunnerRequest(id=request_id, action="logs", allocation_id=allocation_id, tail=True, target=task)
        runner_requests.send_once(store, node_id, request)
    replies, deadline = {}, time.monotonic() + WAIT_S
    while waiting and time.monotonic() < deadline:
        time.sleep(POLL_S)
        for request_id in list(waiting):
            if reply := runner_requests.take_reply(store, request_id):
                replies[waiting.pop(request_id)] = reply
    return replies
