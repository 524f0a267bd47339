"""When a periodic job launches, and what."""

from collections.abc import Iterable
from datetime import UTC, datetime

from serai.model.job import Job, cron


def next_launch(job: Job, after: float) -> float | None:
    """The first launch later than `after`, or None if the job has no more."""
    if job.periodic is None or not job.periodic.enabled:
        return None
    launch = cron.next_launch(job.periodic, datetime.fromtimestamp(after, UTC))
    return launch.timestamp() if launch else None


def due_launch(job: Job, scheduled_at: float, now: float) -> float:
    """The latest launch from `scheduled_at` to `now`, so that an outage is made up for with one run."""
    # Bisected: a job that runs every second may have missed a day of launches.
    latest, bound = scheduled_at, now
    probe = latest
    while latest < bound:
        following = next_launch(job, probe)
        if following is not None and following <= now:
            latest = following
        else:
            bound = probe
        probe = latest + (bound - latest) // 2
    return latest


def may_launch(job: Job, child_statuses: Iterable[str]) -> bool:
    """With `prohibit_overlap`, a launch is skipped while an earlier one waits or runs."""
    return not (job.periodic and job.periodic.prohibit_overlap) or all(status == "dead" for status in child_statuses)


def child(job: Job, launch_at: float) -> Job:
    """The run that is due at that time. Its name is the same whichever worker makes it, so it is made once."""
    name = f"{job.id}/periodic-{int(launch_at)}"
    return job.model_copy(update={"id": name, "name": name, "parent_id": job.id, "periodic": None})
