"""Why a job's placed work, an allocation, a node or a deployment is in trouble."""

import time
from collections.abc import Hashable
from functools import partial

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from serai.explain.trouble.wording import difference_text
from serai.model.chain import Chain, Link, SubjectKind
from serai.model.problem import SeraiError
from serai.security.rules import READ_SOMETHING
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.dashboard.replies import Json, reply
from serai_workers.api.http.rules import needs

BRIEF_LINKS = 3
RENEW_S = 10
"""An answer counts down to deadlines, and may lack the output of a runner that was slow."""

router = APIRouter()


@router.get("/chains", dependencies=needs(READ_SOMETHING))
async def chains(
    backend: BackendDep, job: str = "", allocation: str = "", node: str = "", deployment: str = ""
) -> Response:
    subjects: dict[SubjectKind, str] = {"job": job, "allocation": allocation, "node": node, "deployment": deployment}
    named = [(kind, name) for kind, name in subjects.items() if name]
    if len(named) != 1:
        raise SeraiError("Name one job, allocation, node or deployment.")
    kind, name = named[0]
    fingerprint, index = await run_in_threadpool(lambda: (_fingerprint(backend, kind, name), backend.cluster.index()))
    work = partial(backend.cluster.findings, kind, name)
    fingerprint = fingerprint, time.time() // RENEW_S
    found = await backend.dashboard.findings.get((backend.caller.key, kind, name), fingerprint, index, work)
    return reply(chains=[_row(each) for each in found.chains])


def _fingerprint(backend: Backend, kind: SubjectKind, name: str) -> Hashable:
    """What outdates the answer at once."""
    match kind:
        case "job":
            state = backend.cluster.job_state(name)
            return state and state.job_revision
        case "allocation":
            return backend.cluster.allocation(name).client_status
        case "node":
            node = backend.cluster.node(name)
            return node.status, node.drain, node.fault
        case "deployment":
            return backend.cluster.deployment(name).status


def _row(chain: Chain) -> Json:
    differences = [difference_text(each) for each in chain.differences]
    return chain.model_dump() | {"differences": differences, "brief_links": _brief_links(chain)}


def _brief_links(chain: Chain) -> list[Link]:
    """The first link, the one that tells the cause, and then the last ones, in their order."""
    cause, positions = chain.cause.removeprefix(f'task "{chain.task}": ').lower(), range(len(chain.links))
    telling = next((each for each in positions if cause in chain.links[each].text.lower()), 0)
    chosen = sorted(positions, key=lambda each: (each not in (0, telling), -each))[:BRIEF_LINKS]
    return [chain.links[each] for each in sorted(chosen)]
