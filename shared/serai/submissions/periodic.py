"""When a periodic job launches, and what."""

import math
import uuid

from serai.model import job_meta
from serai.model.job import Job, timetable
from serai.model.problem import JobError, Problem
from serai.model.record import job_key
from serai.model.submission import Submission


def why_no_launches(job: Job) -> str:
    """Why the job launches nothing, not even when it is forced. Empty if it does."""
    if job.periodic is None:
        return "is not periodic"
    if job.parameterized is not None and not job.dispatched:
        return "is parameterized, so only the jobs that are dispatched from it launch"
    return "" if job.periodic.enabled else "has enabled = false in its periodic block"


def next_launch(job: Job, after: float, until: float = math.inf) -> float | None:
    """The first launch later than `after` and no later than `until`, or None."""
    if job.periodic is None or why_no_launches(job):
        return None
    launch = timetable.next_launch(job.periodic, after, until)
    return None if launch is None else float(launch)


def due_launch(job: Job, scheduled_at: float, now: float) -> float:
    """The latest launch from `scheduled_at` to `now`, so that an outage is made up for with one run."""
    # Bisected: a job that runs every second may have missed a day of launches.
    latest, bound = scheduled_at, now
    probe = latest
    while latest < bound:
        if (following := next_launch(job, probe, bound)) is not None:
            latest = following
        else:
            bound = probe
        probe = latest + (bound - latest) // 2
    return latest


def scheduled(job: Job, launch_at: float) -> Submission:
    """The request for a launch that the timetable calls for. Its ID is the same whichever keeper makes it."""
    name = _scheduled_id(job_key(job.namespace, job.id), launch_at)
    return Submission(id=name, action="launch", namespace=job.namespace, job_id=job.id, launch_at=launch_at)


def is_scheduled(submission: Submission) -> bool:
    """Whether it is a launch by the timetable, and not a forced one."""
    return submission.action == "launch" and submission.id == _scheduled_id(submission.job_key, submission.launch_at)


def _scheduled_id(job: str, launch_at: float) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{job} {launch_at}"))


def prohibits_overlap(job: Job) -> bool:
    return job.periodic is not None and job.periodic.prohibit_overlap


def child(job: Job, launch_at: float) -> Job:
    """The run for that time. Its name is the same whichever worker makes it, so it is made once. Raises JobError."""
    if reason := why_no_launches(job):
        raise JobError([Problem(f'job "{job.id}" {reason}')])
    name = f"{job.id}/periodic-{int(launch_at)}"
    own = {"id": name, "name": name, "parent_id": job.id, "periodic": None, "dispatch_idempotency_token": ""}
    return job.model_copy(update={**own, "meta": job_meta.inherited(job.meta)})
