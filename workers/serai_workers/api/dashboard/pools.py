"""Pools, their rollouts, and drift."""

from typing import TYPE_CHECKING

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from serai.security.rules import READ_JOBS, READ_POOLS
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.replies import Json, matching, paged, reply
from serai_workers.api.http.rules import needs

if TYPE_CHECKING:
    from serai.pools.status import PoolStatus

ROWS_PER_PAGE = 15

router = APIRouter()


@router.get("/pools", dependencies=needs(READ_POOLS))
def list_pools(backend: BackendDep, q: str = "", page: int = 1) -> Response:
    from serai.pools.status import sysctl_drift

    statuses = backend.cluster.pool_statuses()
    findings = matching(q, sysctl_drift(statuses), lambda each: f"{each.pool} {each.node} {each.key} {each.state}")
    return reply(pools=list(map(_row, statuses)), sysctls=paged(findings, page, lambda each: each, ROWS_PER_PAGE))


@router.get("/drift", dependencies=needs(READ_JOBS))
async def drift(backend: BackendDep, q: str = "", page: int = 1) -> Response:
    index = await run_in_threadpool(backend.cluster.index)
    found = await backend.dashboard.drift.get(backend.caller.key, None, index, backend.cluster.drift_of_live_jobs)
    named = matching(q, found, lambda each: " ".join((each.allocation, each.node, *each.unmet)))
    return reply(allocations=paged(named, page, lambda each: each, ROWS_PER_PAGE))


def _row(status: "PoolStatus") -> Json:
    from serai.pools.progress import rollout_progress

    progress = rollout_progress(status)
    pool, up = status.pool, [node for node in status.nodes if node.status == "ready"]
    return {
        "name": pool.name,
        "description": pool.description,
        "algorithm": pool.algorithm,
        "sysctls": pool.tuning.sysctls if pool.tuning else {},
        "meta": pool.node_meta,
        "taints": pool.taints,
        "nodes": len(status.nodes),
        "up": len(up),
        "matching": sum(node.matches for node in up),
        "rollout": progress and progress._asdict() | {"reach": progress.reach},
    }
