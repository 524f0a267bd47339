"""The sources, tags and stability of a job's versions, and its scaling events."""

import time

from serai.cluster.base import operation, query
from serai.cluster.jobs import JobOperations
from serai.model.job_history import ScalingEvent, SubmittedSource, VersionTag
from serai.model.problem import NotFoundError
from serai.security.rules import READ_JOBS, READ_SCALING, in_some_namespace
from serai.store.jobs import history
from serai.submissions import tags

TAG_VERSIONS = in_some_namespace("tag-job-version")
SET_STABILITY = in_some_namespace("stable-job")


class VersionOperations(JobOperations):
    @query(READ_JOBS)
    def job_source(self, job: str, version: int | None = None) -> SubmittedSource:
        """The file and the variables of that version, or of the current one."""
        stored = self.job(job).stored
        if version is not None and version != stored.version:
            stored = tags.chosen(self.versions(job), (), version)
        if (found := history.source(self._store, stored)) is None:
            raise NotFoundError(
                f'The job source was not found: version {stored.version} of job "{stored.job.id}" was submitted '
                "without its file. `serai job inspect` prints it as JSON."
            )
        return found

    @query(READ_JOBS)
    def version_tags(self, job: str) -> list[VersionTag]:
        """By version."""
        self._require_on_job(job, "read-job")
        return list(history.tags(self._store, job).tags)

    @query(in_some_namespace("read-job", "revert-job"))
    def tagged_version(self, job: str, name: str) -> int:
        self._require_on_job(job, "read-job", "revert-job")
        job_id = self._status(job).stored.job.id
        return tags.named(history.tags(self._store, job).tags, name, job_id).version

    @operation(TAG_VERSIONS, repeatable=True)
    def tag_version(self, job: str, name: str, version: int | None = None, description: str = "") -> VersionTag:
        """Tags that version, or the current one."""
        self._require_on_job(job, "tag-job-version")
        number = self._status(job).stored.version if version is None else version
        tag = VersionTag(name=name, version=number, description=description, tagged_at=time.time())
        history.apply_tag(self._store, job, tag)
        return tag

    @operation(TAG_VERSIONS)
    def untag_version(self, job: str, name: str) -> None:
        self._require_on_job(job, "tag-job-version")
        history.unset_tag(self._store, job, name)

    @operation(SET_STABILITY, repeatable=True)
    def set_stability(self, job: str, version: int, stable: bool) -> None:
        self._require_on_job(job, "stable-job")
        history.set_stability(self._store, job, version, stable)

    @query(READ_SCALING)
    def scaling_events(self, job: str) -> list[ScalingEvent]:
        """Newest first."""
        self._require_on_job(job, "read-job-scaling", "read-job")
        return list(history.scaling_events(self._store, self._status(job).stored.key).events)
