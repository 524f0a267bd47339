"""Garbage collection, job summaries and snapshots."""

import base64
import hashlib
from typing import Annotated

import fastapi
from anyio import to_thread
from fastapi import Request, Response

from serai.cluster.results import Binary
from serai.cluster.upkeep import MAX_SNAPSHOT_BYTES, SAVE_SNAPSHOT
from serai.security.rights import Caller
from serai.security.rules import MANAGER
from serai_workers.api.backend import BackendDep
from serai_workers.api.http.queries import Query
from serai_workers.api.http.routes import Routes
from serai_workers.api.http.rules import needs
from serai_workers.api.v1.status import StatusQuery

SNAPSHOT_PATH = "/operator/snapshot"

routes = Routes("Cluster")


def body_limit(path: str, caller: Caller) -> int | None:
    """The limit in bytes, if the path takes a snapshot and the caller may restore one."""
    return MAX_SNAPSHOT_BYTES if path == f"/v1{SNAPSHOT_PATH}" and MANAGER.allows(caller.rights) else None


@routes.write_job("/system/gc", MANAGER)
def collect_garbage(backend: BackendDep) -> Response:
    """Deletes dead jobs, finished records and down nodes now, whatever their age."""
    backend.cluster.collect_garbage()
    return Response()


@routes.write("/system/reconcile/summaries", MANAGER)
def reconcile_summaries(backend: BackendDep) -> Response:
    """Has every job planned again, which counts its summary anew."""
    backend.cluster.reconcile_summaries()
    return Response()


@routes.router.get(SNAPSHOT_PATH, dependencies=needs(SAVE_SNAPSHOT))
def save_snapshot(backend: BackendDep, query: Annotated[StatusQuery, fastapi.Query()]) -> Response:
    """The whole store, in serai's own format."""
    index, contents = backend.cluster.index(), backend.cluster.take_snapshot().contents
    # The nomad CLI checks the file against this.
    digest = base64.b64encode(hashlib.sha256(contents).digest()).decode()
    headers = {"Digest": f"sha-256={digest}", "X-Nomad-Index": str(index), "X-Nomad-LastContact": "0"}
    return Response(contents, headers=headers, media_type="application/octet-stream")


@routes.router.post(SNAPSHOT_PATH, dependencies=needs(MANAGER), include_in_schema=False)
@routes.router.put(SNAPSHOT_PATH, dependencies=needs(MANAGER))
async def restore_snapshot(backend: BackendDep, request: Request, query: Annotated[Query, fastapi.Query()]) -> Response:
    """Replaces the store, whatever it holds, with the snapshot in the body. Only api workers may be running."""
    file = Binary(contents=await request.body())
    await to_thread.run_sync(backend.cluster.restore_snapshot, file, "The body", True, limiter=backend.job_threads)
    return Response()
