"""Reads jobs for a rehearsal: those at rest in outline, and the others whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from serai.rehearsal.outline import AllocationOutline, is_at_rest, split
from serai.scheduling.plan import JobView
from serai.store.jobs import allocations, views
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.failures import UnreadableError, warn_unreadable

_OUTLINES = TypeAdapter(list[AllocationOutline])
_JOBS_PER_READ = 200


def load(store: Store, job_keys: Sequence[str]) -> Iterator[JobView]:
    """The jobs that exist. One that cannot be read is left out, with a warning."""
    for start in range(0, len(job_keys), _JOBS_PER_READ):
        batch = job_keys[start : start + _JOBS_PER_READ]
        headers = views.load(store, batch, _warn, only=dict.fromkeys(batch, ()))
        outlined = _outlined(
            store, [each for each in headers.values() if is_at_rest(each.view, each.evaluations.state)]
        )
        yield from outlined.values()
        whole = views.load(store, [key for key in headers if key not in outlined], _warn)
        yield from (each.view for each in whole.values())


def _outlined(store: Store, jobs: Sequence[views.JobSnapshot]) -> dict[str, JobView]:
    members = store.batch(("SMEMBERS", keys.job_allocations(job.key)) for job in jobs)
    found = {}
    for job, texts in zip(jobs, store.fields(*((keys.ALLOCATIONS, list(ids)) for ids in members)), strict=True):
        try:
            outlines = _OUTLINES.validate_json(f"[{','.join(texts.values())}]")
        except ValidationError:
            continue
        if parts := split(job.view, job.evaluations.state, outlines):
            settled, stopped = parts
            found[job.key] = replace(job.view, allocations=allocations.load(store, stopped), settled=settled)
    return found


def _warn(job: str, error: UnreadableError) -> None:
    warn_unreadable(error)
