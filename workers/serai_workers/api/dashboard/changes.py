"""The long poll that keeps a page live, and what the header of every view shows."""

import time

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from serai.security.rules import READ_OPERATOR, READ_SOMETHING
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.dashboard.replies import reply
from serai_workers.api.dashboard.waiting import attention_count
from serai_workers.api.http.rules import needs

POLL_TIMEOUT_S = 5
"""A worker that goes missing logs no event, so the page also refreshes this often."""

router = APIRouter()


@router.get("/changes", dependencies=needs(READ_SOMETHING))
async def changes(backend: BackendDep, index: int | None = None) -> Response:
    if index is not None:
        await backend.cluster.watch.wait_for_change(index, POLL_TIMEOUT_S)
    return await run_in_threadpool(_header_data, backend, await attention_count(backend))


def _header_data(backend: Backend, attention: int) -> Response:
    index = backend.cluster.index()
    queues = backend.client.queues() if READ_OPERATOR.allows(backend.caller.rights) else []
    return reply(
        index=index,
        now=time.time(),
        attention=attention,
        unserved=backend.cluster.queues_without_workers(),
        parked=sum(len(queue.parked) for queue in queues),
    )
