"""A change takes two requests: one for what it would do, and one that confirms just that."""

import hashlib
from collections.abc import Callable
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Response

from serai.security.rules import READ_SOMETHING
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.dashboard.actions import (
    of_allocations,
    of_deployments,
    of_jobs,
    of_nodes,
    of_queues,
    rolling_restart,
)
from serai_workers.api.dashboard.actions.proposal import Action, ActionRequest, Proposal, Unfinished
from serai_workers.api.dashboard.replies import reply
from serai_workers.api.http.errors import StatusError
from serai_workers.api.http.rules import needs

_PROPOSERS: dict[Action, Callable[[Backend, ActionRequest], Proposal]] = {
    "promote": of_deployments.promote,
    "fail": of_deployments.fail,
    "revert": of_jobs.revert,
    "scale": of_jobs.scale,
    "stop-job": of_jobs.stop,
    "restart-job": rolling_restart.restart,
    "retry-job": of_jobs.retry,
    "restart": of_allocations.restart,
    "stop-allocation": of_allocations.stop,
    "drain": of_nodes.drain,
    "end-drain": of_nodes.end_drain,
    "retry-parked": of_queues.retry,
}

router = APIRouter()


class ConfirmedRequest(ActionRequest):
    seen: str
    """The digest that came with the confirmation."""


@router.get("/action", dependencies=needs(READ_SOMETHING))
def propose(backend: BackendDep, request: Annotated[ActionRequest, Query()]) -> Response:
    proposal = _PROPOSERS[request.action](backend, request)
    return reply(
        title=proposal.title,
        effects=proposal.effects,
        command=proposal.command,
        lacks="" if proposal.rule.allows(backend.caller.rights) else proposal.rule.needs,
        seen=_digest(proposal),
    )


@router.post("/action", dependencies=needs(READ_SOMETHING))
async def confirm(backend: BackendDep, request: ConfirmedRequest) -> Response:
    def carry_out() -> str | Unfinished:
        proposal = _PROPOSERS[request.action](backend, request)
        proposal.rule.check(backend.caller.rights)
        if request.seen != _digest(proposal):
            raise StatusError(409, "Nothing was done, since this has changed after you were shown it. Look again.")
        return proposal.carry_out()

    # It waits for the validator or a runner.
    done = await to_thread.run_sync(carry_out, limiter=backend.follower_threads)
    return reply(outcome=done) if isinstance(done, str) else reply(**done._asdict())


def _digest(proposal: Proposal) -> str:
    return hashlib.sha256(repr((proposal.command, proposal.state)).encode()).hexdigest()
