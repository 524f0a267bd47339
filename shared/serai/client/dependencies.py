"""The `after` of a submission, as the meta keys that a job file would have."""

from collections.abc import Iterable, Mapping
from typing import Literal

from serai.client.handle import Handle, awaited_by
from serai.model import job_meta
from serai.model.job import Job
from serai.model.problem import JobError, Problem

After = Handle | str | Iterable[Handle | str]
AfterFailure = Literal["cancel", "run"]


def dependency_meta(after: After, after_failure: AfterFailure | None, namespace: str) -> dict[str, str]:
    """Waits for the validator where only it knows a job's ID, as for a single dispatch."""
    if after_failure not in (None, *job_meta.AFTER_FAILURE_CHOICES):
        raise _refusal(f'after_failure is "cancel" or "run", not {after_failure!r}')
    ids = [_job_id(each, namespace) for each in ([after] if isinstance(after, Handle | str) else after)]
    meta = {job_meta.AFTER: ",".join(dict.fromkeys(ids))} if ids else {}
    return meta | ({job_meta.AFTER_FAILURE: after_failure} if after_failure else {})


def merged(meta: Mapping[str, str], more: Mapping[str, str]) -> dict[str, str]:
    """The first with the second's keys. Dependencies add up, and any other key is replaced."""
    both = {**meta, **more}
    if meta.get(job_meta.AFTER) and job_meta.AFTER in more:
        both[job_meta.AFTER] = f"{meta[job_meta.AFTER]},{more[job_meta.AFTER]}"
    return both


def with_meta(job: Job, meta: Mapping[str, str]) -> Job:
    return job.model_copy(update={"meta": merged(job.meta, meta)}) if meta else job


def _job_id(dependency: object, namespace: str) -> str:
    if isinstance(dependency, str) and dependency.strip(", \t\r\n"):
        return dependency
    if not isinstance(dependency, Handle):
        raise _refusal(f"after takes handles and job IDs, not {dependency!r:.80}")
    awaited = awaited_by(dependency)
    if awaited.namespace != namespace:
        raise _refusal(f'job "{dependency.job_id}" is in namespace "{awaited.namespace}", and not in "{namespace}"')
    if not awaited.job_is_known:
        dependency.accepted()
    if "," in dependency.job_id:
        raise _refusal(f'no job can wait for "{dependency.job_id}", since its ID has a comma')
    return dependency.job_id


def _refusal(message: str) -> JobError:
    return JobError([Problem(message)])
