"""What the jobs in `serai.after` mean for the job that names them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Literal

from serai.model import job_meta
from serai.model.job import Job
from serai.model.problem import JobError, Problem
from serai.model.stored_job import Hold
from serai.model.wording import counted, listed

Standing = Literal["unfinished", "complete", "failed", "stopped", "canceled", "endless", "missing"]
"""How far a dependency is. `endless`: it is a service, a system job, or a job that launches others."""

_FAILURES = {
    "failed": "failed",
    "stopped": "was stopped",
    "canceled": "was cancelled",
    "endless": "can never end",
    "missing": "was refused",
}


def can_end(job: Job) -> bool:
    return job.is_batch and not job.is_parent


def problems(namespace: str, standings: Mapping[str, Standing], passed: Collection[str] = ()) -> list[Problem]:
    """Why a job may not wait for these. One that it has `passed` before may since have been forgotten."""
    found = []
    if missing := [name for name, each in standings.items() if each == "missing" and name not in passed]:
        message = f'{job_meta.AFTER} names {_quoted(missing)}, and namespace "{namespace}" has no such job'
        found.append(Problem(message, hint="submit a job before those that wait for it"))
    if endless := [name for name, each in standings.items() if each == "endless"]:
        message = f"{job_meta.AFTER} names {_quoted(endless)}, which can never end"
        hint = "wait for a batch or sysbatch job, or for the runs of one that is periodic or parameterized"
        found.append(Problem(message, hint=hint))
    return found


def hold_for(job: Job, standings: Mapping[str, Standing]) -> Hold | None:
    """None if the job need not wait."""
    if not job_meta.runs_after_failure(job):
        for name, standing in standings.items():
            if standing in ("failed", "stopped", "canceled"):
                return cancellation(name, standing)
    if "unfinished" not in standings.values():
        return None
    return Hold(kind="dependencies", reason=f"it waits for {_quoted(list(standings))} to end")


def plan_warnings(job: Job, standings: Mapping[str, Standing]) -> list[Problem]:
    """What a dry run leaves out, since it plans the job as if its dependencies had succeeded."""
    found = problems(job.namespace, standings)
    if not found and (hold := hold_for(job, standings)):
        cause = hold.reason if hold.kind == "dependencies" else f"it would be cancelled, because {hold.reason}"
        found = [Problem(f"the job would not be placed now: {cause}")]
    return [replace(each, severity="warning") for each in found]


def cancellation(name: str, standing: str) -> Hold:
    return Hold(kind="canceled", reason=f'its dependency "{name}" {_FAILURES.get(standing, standing)}')


def progress(unfinished: list[str], total: int) -> str:
    """What a job still waits for, in a line."""
    if total == 1:
        return f"it waits for {_quoted(unfinished)} to end"
    return f"it waits for {len(unfinished):,} of {counted(total, 'job')} to end: {_quoted(unfinished)}"


def cycle_error(job_ids: list[str]) -> JobError:
    """`job_ids` starts with the job. Each waits for the next, and the last for the first."""
    shown = job_ids if len(job_ids) <= 8 else [*job_ids[:4], "...", *job_ids[-3:]]
    path = " -> ".join([*shown, job_ids[0]])
    return JobError([Problem(f"{job_meta.AFTER} makes a cycle, in which each job waits for the next: {path}")])


def running_error(job: Job, hold: Hold) -> JobError:
    cause = hold.reason if hold.kind == "canceled" else "its dependencies have not all ended"
    hint = "submit this version once they have succeeded, or stop the job first"
    return JobError(
        [Problem(f'job "{job.id}" is running, so a new version cannot be held back, and {cause}', hint=hint)]
    )


def _quoted(names: list[str]) -> str:
    return listed([f'"{name[:200]}"' for name in names])
