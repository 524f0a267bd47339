"""Applies a submission, such as one to register, stop, scale or dispatch, to the stored job."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from serai import validation
from serai.jobspec.wire import receive
from serai.model.job import Job
from serai.model.job_history import SubmittedSource
from serai.model.problem import JobError, NotFoundError, Problem
from serai.model.stored_job import StoredJob
from serai.model.submission import Submission
from serai.submissions import dispatch, periodic


@dataclass(frozen=True)
class JobUpdate:
    stored: StoredJob
    """The job to store, which for a dispatch or a launch is the child. The old record itself if nothing changes."""
    trigger: str
    warnings: tuple[Problem, ...] = ()
    source: SubmittedSource | None = None
    """The file that came with the submission."""
    made_from: StoredJob | None = None
    """The earlier version whose source stands for this one too, where none came."""


def apply_submission(
    submission: Submission, old: StoredJob | None, version_of: Callable[[int], StoredJob | None], now: float
) -> JobUpdate:
    """Returns the job to store. Raises JobError, or NotFoundError if there is no such job."""
    update = _update(submission, old, version_of, now)
    stored = update.stored
    if old and (stored.key, stored.version) == (old.key, old.version):
        return update
    return replace(update, stored=stored.changed(submitted_by=submission.actor, bulk_id=submission.bulk_id))


def _update(
    submission: Submission, old: StoredJob | None, version_of: Callable[[int], StoredJob | None], now: float
) -> JobUpdate:
    present = None if old is None or old.purge else old
    revision = present.revision if present else 0
    if submission.check_index not in (None, revision):
        raise _refusal(f"the job's modify index is {revision}, not {submission.check_index}: it was changed meanwhile")
    if submission.action == "register":
        received = receive(submission.job)
        job = validation.admit(received.job)
        _check_identity(submission, job, present)
        # The record says whether a job is stopped, so that a revert to this version starts it.
        stop, job.stop = job.stop, False
        warnings = (*validation.warnings(job, now), *received.warnings)
        same = present if present and not received.source and _is_same(present, job) else None
        return JobUpdate(_next_version(old, job, now, stop=stop), "job-register", warnings, received.source, same)
    if present is None:
        raise NotFoundError(f'No job matches "{submission.job_id}".')
    match submission.action:
        case "stop":
            stopped = _next_version(present, present.job, now, stop=True)
            stopped = stopped.changed(purge=True) if submission.purge else stopped
            return JobUpdate(stopped, "job-deregister", made_from=present)
        case "start":
            if not present.stop:
                raise _refusal(f'job "{present.job.id}" has not been stopped')
            return JobUpdate(_next_version(present, present.job, now), "job-register", made_from=present)
        case "evaluate":
            if present.job.is_parent:
                raise _refusal(f'job "{present.job.id}" only launches other jobs: evaluate one of those')
            return JobUpdate(present, "job-register")
        case "scale":
            job = _scaled(present.job, submission.group, submission.count)
            # Only to check it: the copy that admission makes would lack the fields of a newer release.
            validation.admit(job)
            return JobUpdate(_next_version(present, job, now, stop=present.stop), "job-scaling", made_from=present)
        case "revert":
            if submission.version == present.version:
                raise _refusal(f"version {submission.version} is the current one")
            if (earlier := version_of(submission.version)) is None:
                raise _refusal(f"the job has no version {submission.version}")
            return JobUpdate(_next_version(present, earlier.job, now), "job-register", made_from=earlier)
        case "retry":
            if present.stop:
                raise _refusal(f'job "{present.job.id}" is stopped: submit it again to run it')
            return JobUpdate(present, "job-retry")
        case "dispatch" | "launch":
            return _child(submission, present, now)


def _is_same(stored: StoredJob, job: Job) -> bool:
    """The nomad CLI starts a job by sending back its API JSON, which lacks what admission noted for itself."""
    return stored.job == job or (stored.stop and stored.job.to_api() == job.to_api())


def _refusal(message: str) -> JobError:
    return JobError([Problem(message)])


def _check_identity(submission: Submission, job: Job, present: StoredJob | None) -> None:
    if (job.namespace, job.id) != (submission.namespace, submission.job_id) or "/" in job.namespace:
        raise _refusal(f'the job is "{job.id}" in namespace "{job.namespace}", and was queued under another name')
    if present and not present.stop:
        before, after = _kind(present.job), _kind(job)
        if before != after:
            raise _refusal(f"a {before} job cannot become a {after} job: stop it first")


def _kind(job: Job) -> str:
    return f"{'periodic ' * bool(job.periodic)}{'parameterized ' * bool(job.parameterized)}{job.type}"


def _next_version(old: StoredJob | None, job: Job, now: float, *, stop: bool = False) -> StoredJob:
    if old is None:
        return StoredJob(job=job, stop=stop, submitted_at=now)
    if (old.job, old.stop, old.purge) == (job, stop, False):
        return old
    return old.changed(job=job, version=old.version + 1, stop=stop, purge=False, hold=None, submitted_at=now)


def _scaled(job: Job, name: str, count: int) -> Job:
    scaled = job.model_copy(deep=True)
    names = ", ".join(group.name for group in job.groups)
    if not name and len(job.groups) > 1:
        raise _refusal(f"name the group to scale: {names}")
    if (group := scaled.group(name or job.groups[0].name)) is None:
        raise _refusal(f'the job has no group "{name}", only: {names}')
    group.count = count
    return scaled


def _child(submission: Submission, parent: StoredJob, now: float) -> JobUpdate:
    dispatch.check_parent(parent)
    if submission.action == "dispatch":
        job = dispatch.child(parent.job, submission, now)
    elif parent.hold:
        raise _refusal(f'job "{parent.job.id}" launches nothing yet: {parent.hold.describe()}')
    else:
        job = periodic.child(parent.job, submission.launch_at)
    trigger = "job-register" if submission.action == "dispatch" else "periodic-job"
    return JobUpdate(StoredJob(job=job, parent_id=parent.job.id, submitted_at=now), trigger)
