"""Reading jobs, their evaluations and their allocations, and tagging their versions."""

from typing import Literal

from serai.client.base import ClientBase
from serai.cluster.results import JobStatus
from serai.model.allocation import Allocation, AllocationState
from serai.model.evaluation import Evaluation
from serai.model.job_history import SubmittedSource, VersionTag
from serai.model.problem import SeraiError
from serai.model.stored_job import StoredJob


class JobCalls(ClientBase):
    def jobs(self, prefix: str = "") -> list[JobStatus]:
        """The jobs whose ID starts with the prefix, by ID."""
        return self._cluster.jobs(self.namespace, prefix)

    def job(self, job_id: str) -> JobStatus:
        return self._cluster.job(self._key(job_id))

    def versions(self, job_id: str) -> list[StoredJob]:
        """The job's stored versions, oldest first."""
        return self._cluster.versions(self._key(job_id))

    def source(self, job_id: str, version: int | None = None) -> SubmittedSource:
        """The file and the variables that a version, or the current one, was submitted as.

        Raises NotFoundError if it was submitted without a file, as a `Job` or a dictionary is.
        """
        return self._cluster.job_source(self._key(job_id), version)

    def tags(self, job_id: str) -> list[VersionTag]:
        """The tags of the job's versions, by version."""
        return self._cluster.version_tags(self._key(job_id))

    def tag(self, job_id: str, name: str, *, version: int | None = None, description: str = "") -> VersionTag:
        """Names a version, or the current one. It is then kept until it is untagged, or the job is purged."""
        return self._cluster.tag_version(self._key(job_id), name, version, description)

    def untag(self, job_id: str, name: str) -> None:
        self._cluster.untag_version(self._key(job_id), name)

    def evaluations(self, job_id: str | None = None) -> list[Evaluation]:
        """The evaluations of one job, or of all jobs; oldest first."""
        if job_id is None:
            return self._cluster.evaluations(self.namespace)
        return self._cluster.job_evaluations(self._key(job_id))

    def evaluation(self, eval_id: str) -> Evaluation:
        return self._cluster.evaluation(eval_id)

    def allocations(self, job_id: str | None = None) -> list[Allocation]:
        """The allocations of one job, or of all jobs; oldest first. Stopped ones stay until they are collected."""
        if job_id is None:
            return self._cluster.allocations(self.namespace)
        return self._cluster.job_allocations(self._key(job_id))

    def allocation(self, allocation_id: str) -> Allocation:
        return self._cluster.allocation(allocation_id)

    def report_allocation(
        self,
        allocation_id: str,
        status: Literal["running", "complete", "failed"],
        *,
        healthy: bool | None = None,
        description: str = "",
    ) -> None:
        """Reports an allocation's status, as a runner would. A finished one frees its capacity."""
        if status not in ("running", "complete", "failed"):
            raise SeraiError(f'An allocation can be reported running, complete or failed, not "{status}".')
        state = AllocationState(status=status, healthy=healthy, description=description)
        self._cluster.report_allocation(allocation_id, state)

    def stop_allocation(self, allocation_id: str) -> str:
        """Stops the allocation, and has a replacement placed. Returns the ID of the evaluation that does it."""
        return self._cluster.stop_allocation(allocation_id)
