"""The meta keys that serai reads. They are meta so that a job file which has them stays valid for Nomad."""

from collections.abc import Mapping

from serai.model.job import SECOND, Job, Task, TaskGroup
from serai.model.job.durations import parse_duration

PREFIX = "serai."
AFTER = "serai.after"
AFTER_FAILURE = "serai.after_failure"
MAX_RUNNING = "serai.max_running"
TIME_LIMIT = "serai.time_limit"
KEYS = (AFTER, AFTER_FAILURE, MAX_RUNNING, TIME_LIMIT)
DISPATCH_KEYS = (AFTER, AFTER_FAILURE, TIME_LIMIT)
"""Any dispatch may set these, whatever `meta_optional` says."""

QUOTED = "quoted"
"""Among a job's source positions, this before the path of a meta block marks a quoted name in that block."""

AFTER_FAILURE_CHOICES = ("cancel", "run")
MAX_DEPENDENCIES = 50_000
MAX_AFTER_LENGTH = 4 << 20
LARGEST_MAX_RUNNING = 1_000_000


def dependencies(meta: Mapping[str, str]) -> list[str]:
    """The job IDs in `serai.after`, each once. No ID has a space, so white space separates them as a comma does."""
    return list(dict.fromkeys(meta.get(AFTER, "").replace(",", " ").split()))


def inherited(meta: Mapping[str, str]) -> dict[str, str]:
    """The meta that a job passes to those it launches. They need not wait again for what it has waited for."""
    return {key: value for key, value in meta.items() if key != AFTER}


def runs_after_failure(job: Job) -> bool:
    return job.meta.get(AFTER_FAILURE, "").strip().lower() == "run"


def max_running(job: Job) -> int | None:
    """How many runs of the parameterized job may go at once. None if it has no valid limit."""
    text = job.meta.get(MAX_RUNNING, "").strip()
    valid = text.isascii() and text.isdigit() and len(text) < 10 and 0 < int(text) <= LARGEST_MAX_RUNNING
    return int(text) if valid else None


def parse_time_limit(text: str) -> float | None:
    """The limit in seconds. None unless the text is a positive duration."""
    try:
        limit_ns = parse_duration(text.strip())
    except ValueError:
        return None
    return limit_ns / SECOND if limit_ns > 0 else None


def time_limit_s(job: Job, group: TaskGroup, task: Task) -> float | None:
    """How long one attempt of the task may run: by its own meta, or else its group's, or else its job's."""
    text = next((owner.meta[TIME_LIMIT] for owner in (task, group, job) if TIME_LIMIT in owner.meta), None)
    return None if text is None else parse_time_limit(text)
