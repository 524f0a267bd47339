"""The route that a job's page asks, after it has loaded, about the job's batch work and dependencies."""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from serai.cluster.results import JobStatus
from serai.model.job_entry import JobEntry
from serai.scheduling.attempts import current_version
from serai.security.rules import READ_JOBS
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.dashboard.actions import offers
from serai_workers.api.dashboard.batch.endings import Endings
from serai_workers.api.dashboard.batch.failures import Failure, by_cause
from serai_workers.api.dashboard.batch.graph import graph
from serai_workers.api.dashboard.batch.progress import Work, last_attempts, progress, stage_of, work_of
from serai_workers.api.dashboard.replies import Json, reply
from serai_workers.api.http.rules import needs

RENEW_S = 5
"""The rate changes with time alone, and there may be more failures to read."""

router = APIRouter()


class _Batch(NamedTuple):
    work: list[Work]
    unplaced: int
    started_at: float
    failures: list[Failure]
    can_retry: bool


@router.get("/batch", dependencies=needs(READ_JOBS))
async def batch(backend: BackendDep, job: str) -> Response:
    found, index = await run_in_threadpool(lambda: (backend.cluster.job(job), backend.cluster.index()))
    fingerprint = (found.stored.revision, found.state.status, time.time() // RENEW_S)
    work = partial(_describe, backend, found)
    return reply(**await backend.dashboard.batches.get((backend.caller.key, job), fingerprint, index, work))


def _describe(backend: Backend, found: JobStatus) -> Json:
    stored, rights = found.stored, backend.caller.rights
    entries = [each for each in backend.cluster.job_entries() if each.job.namespace == stored.job.namespace]
    answer = {"graph": graph(stored.key, entries), "progress": None}
    if not (stored.job.is_batch or stored.job.is_parent):
        return answer
    with_logs = rights.in_namespace(stored.job.namespace, "read-logs", "read-fs")
    endings = backend.dashboard.endings.of(stored.job, with_logs)
    read = _runs(backend, found, entries, endings) if stored.job.is_parent else _copies(backend, found, endings)
    failed = sum(each.stage in ("failed", "canceled") for each in read.work)
    return answer | {
        "progress": progress(read.work, read.unplaced, read.started_at, time.time()),
        "failures": by_cause(read.failures) | {"unread": max(0, failed - len(read.failures)), "with_logs": with_logs},
        "actions": offers.for_failures(rights, stored) if read.can_retry else [],
    }


def _runs(backend: Backend, found: JobStatus, entries: Sequence[JobEntry], endings: Endings) -> _Batch:
    parent = found.stored.key
    runs = {each.key: each for each in entries if each.job.parent == parent}
    others = [key for key in backend.cluster.runs(parent) if key not in runs]
    collected = endings.of_collected(backend.cluster, others)
    failed = [each for each in runs.values() if stage_of(each) in ("failed", "canceled")]
    failed.sort(key=lambda each: -each.state.modified_at)
    return _Batch(
        [*(Work(stage_of(each), each.state.modified_at) for each in runs.values()), *(work for work, _ in collected)],
        len(others) - len(collected),
        min((each.job.submitted_at for each in runs.values()), default=time.time()),
        [*endings.of_runs(backend.cluster, failed), *(failure for _, failure in collected if failure)],
        any(not each.job.stop for each in failed),
    )


def _copies(backend: Backend, found: JobStatus, endings: Endings) -> _Batch:
    stored, state = found.stored, found.state
    job, version = stored.job, current_version(stored, state)
    attempts = last_attempts(backend.cluster.job_allocations(stored.key), version)
    work = [work_of(each, stored.stop) for each in attempts]
    failed = [each for each, done in zip(attempts, work, strict=True) if done.stage == "failed"]
    missing = 0 if job.is_system else max(0, sum(group.count for group in job.groups) - len(work))
    failures = endings.of_copies(backend.cluster, job, failed[::-1])
    if state.outcome == "canceled":
        work += [Work("canceled")] * missing
        failures += [Failure(stored.key, f"It was cancelled because {state.outcome_reason}")] * missing
    elif state.status == "dead":
        work += [Work("stopped")] * missing
    return _Batch(
        work,
        0 if state.status == "dead" else missing,
        min((each.created_at for each in attempts), default=stored.submitted_at),
        failures,
        state.outcome in ("failed", "canceled") and not stored.stop,
    )
