"""A job as one row of a list."""

from typing import NamedTuple

from serai.model import job_meta
from serai.model.evaluation import Evaluation
from serai.model.stored_job import JobState, StoredJob


class JobHeader(NamedTuple):
    """The fields of a stored job that a list shows."""

    revision: int
    namespace: str
    id: str
    type: str
    priority: int
    pool: str
    version: int
    stop: bool
    purge: bool
    launches: bool
    """Whether it is periodic or parameterized, and so launches other jobs."""
    submitted_at: float
    parent: str
    """The key of the job that launched it, or the empty text."""
    after: tuple[str, ...]
    """The IDs of its dependencies."""

    @classmethod
    def of(cls, stored: StoredJob) -> "JobHeader":
        job = stored.job
        return cls(
            revision=stored.revision,
            namespace=job.namespace,
            id=job.id,
            type=job.type,
            priority=job.priority,
            pool=job.node_pool,
            version=stored.version,
            stop=stored.stop or job.stop,
            purge=stored.purge,
            launches=job.is_parent,
            submitted_at=stored.submitted_at,
            parent=stored.parent_key,
            after=tuple(job_meta.dependencies(job.meta)),
        )


class JobEntry(NamedTuple):
    key: str
    job: JobHeader
    state: JobState
    blocked: Evaluation | None
