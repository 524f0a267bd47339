"""Rules on the meta keys that serai reads. See `serai.model.job_meta`."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from serai.model import job_meta
from serai.model.job import Job
from serai.model.job_meta import AFTER, AFTER_FAILURE, KEYS, MAX_RUNNING, PREFIX, TIME_LIMIT
from serai.validation.violations import RuleViolation, Violations, one_of


def check_meta(job: Job) -> Violations:
    for at, meta in _every_meta(job):
        yield from check_values(meta, at)
        for key in _own_keys(meta):
            if key not in KEYS and (meant := _meant(key)):
                yield RuleViolation(f"{at}.{key}", f'serai has no meta key "{key}"', f'did you mean "{meant}"?')
            elif key in KEYS and key != TIME_LIMIT and at != ".meta":
                yield RuleViolation(f"{at}.{key}", f'"{key}" is about the whole job', "move it to the job's meta")
    if job.id in job_meta.dependencies(job.meta):
        yield RuleViolation(f".meta.{AFTER}", f'job "{job.id}" cannot wait for itself')
    if MAX_RUNNING in job.meta:
        at = f".meta.{MAX_RUNNING}"
        if job.parameterized is None or job.periodic is not None:
            hint = "set prohibit_overlap in the periodic block" if job.periodic else "add a parameterized block"
            yield RuleViolation(at, f'"{MAX_RUNNING}" is for a job that is parameterized and not periodic', hint)
        elif job_meta.max_running(job) is None:
            wanted = f"a whole number from 1 to {job_meta.LARGEST_MAX_RUNNING:,}"
            yield RuleViolation(at, f'"{MAX_RUNNING}" must be {wanted}, not "{job.meta[MAX_RUNNING]}"')
    if job.parameterized and MAX_RUNNING in (*job.parameterized.meta_required, *job.parameterized.meta_optional):
        yield RuleViolation(".parameterized", f'a dispatch cannot set "{MAX_RUNNING}"', "set it in the job's meta")


def check_values(meta: Mapping[str, str], at: str) -> Violations:
    """Checks the keys that a dispatch may also set."""
    if TIME_LIMIT in meta and job_meta.parse_time_limit(meta[TIME_LIMIT]) is None:
        message = f'"{TIME_LIMIT}" must be a positive duration, not "{meta[TIME_LIMIT]}"'
        yield RuleViolation(f"{at}.{TIME_LIMIT}", message, 'write "90s", "15m" or "1h30m"')
    if AFTER_FAILURE in meta and meta[AFTER_FAILURE].strip().lower() not in job_meta.AFTER_FAILURE_CHOICES:
        yield one_of(f"{at}.{AFTER_FAILURE}", f'"{AFTER_FAILURE}"', meta[AFTER_FAILURE], job_meta.AFTER_FAILURE_CHOICES)
    if len(meta.get(AFTER, "")) > job_meta.MAX_AFTER_LENGTH:
        yield RuleViolation(f"{at}.{AFTER}", f'"{AFTER}" may have {job_meta.MAX_AFTER_LENGTH:,} characters')
    elif AFTER in meta and (count := len(job_meta.dependencies(meta))) > job_meta.MAX_DEPENDENCIES:
        yield RuleViolation(f"{at}.{AFTER}", f"a job may wait for {job_meta.MAX_DEPENDENCIES:,} jobs, not {count:,}")


def meta_warnings(job: Job) -> Violations:
    """A key that is like none of serai's is no error: it may be the user's own, from before the prefix had a use."""
    for at, meta in _every_meta(job):
        if job.source and job_meta.QUOTED + at in job.source.positions:
            message = "Nomad refuses a quoted name in a meta block, though serai reads it"
            yield RuleViolation(f".{job_meta.QUOTED}{at}", message, "for both, write meta = { ... }, with the =")
        for key in _own_keys(meta):
            if key not in KEYS:
                yield RuleViolation(f"{at}.{key}", f'meta key "{key}" has no effect', f"serai reads {', '.join(KEYS)}")
    if AFTER_FAILURE in job.meta and AFTER not in job.meta and job.parameterized is None:
        yield RuleViolation(f".meta.{AFTER_FAILURE}", f'"{AFTER_FAILURE}" has no effect without "{AFTER}"')


def _every_meta(job: Job) -> Iterator[tuple[str, Mapping[str, str]]]:
    yield ".meta", job.meta
    for index, group in enumerate(job.groups):
        yield f".groups.{index}.meta", group.meta
        for number, task in enumerate(group.tasks):
            yield f".groups.{index}.tasks.{number}.meta", task.meta


def _own_keys(meta: Mapping[str, str]) -> list[str]:
    return [key for key in meta if key[: len(PREFIX)].lower() == PREFIX]


def _meant(key: str) -> str:
    """The key of which this one is a misspelling, if any."""
    names = [each.removeprefix(PREFIX) for each in KEYS]
    close = get_close_matches(key[len(PREFIX) : 64].lower(), names, n=1, cutoff=0.75)
    return PREFIX + close[0] if close else ""
