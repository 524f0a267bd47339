"""The requested runs of a parameterized job."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from serai.model import job_meta
from serai.model.job import Job, Parameterized
from serai.model.problem import JobError, Problem
from serai.model.stored_job import StoredJob
from serai.model.submission import RunRequest, Submission

MAX_PAYLOAD_BYTES = 16 * 1024
MAX_META_BYTES = 64 * 1024
MAX_PREFIX_LENGTH = 100
MAX_RUNS_PER_CALL = 50_000
MAX_BYTES_PER_CALL = 32 << 20
MAX_PROBLEMS = 20
_LONGEST_STORED_TOKEN = 256


def child(job: Job, request: Submission, now: float) -> Job:
    """The job to run. The request's ID tells it from others of the same second. Raises JobError with every problem."""
    rules = _rules_of(job)
    if problems := [*_run_problems(rules, request), *_option_problems(request)]:
        raise JobError(problems)
    name = request.run_id or _run_id(job.id, request, now, request.id[:8])
    return job.model_copy(
        update={
            "id": name,
            "name": name,
            "parent_id": job.id,
            "dispatched": True,
            "priority": request.priority or job.priority,
            "meta": job_meta.inherited(job.meta) | request.meta,
            "payload_base64": request.payload_base64,
            "dispatch_idempotency_token": request.idempotency_token,
        }
    )


def bulk_run_id(job_id: str, request: Submission, now: float) -> str:
    """It ends in 12 digits: with Nomad's 8, two of 10,000 runs in one second would be alike once in a hundred."""
    return _run_id(job_id, request, now, request.id[-12:])


def _run_id(job_id: str, request: Submission, now: float, digits: str) -> str:
    return "-".join(filter(None, (f"{job_id}/dispatch", request.id_prefix, str(int(now)), digits)))


def check_parent(parent: StoredJob) -> None:
    """Raises JobError if the job launches nothing any more."""
    if parent.stop:
        raise JobError([Problem(f'job "{parent.job.id}" is stopped')])
    if parent.hold and parent.hold.kind == "canceled":
        raise JobError([Problem(f'job "{parent.job.id}" was cancelled because {parent.hold.reason}')])


def size_problem(runs: Sequence[RunRequest]) -> Problem | None:
    """Why these are too much for one call, if they are."""
    hint = "split them into several calls"
    if len(runs) > MAX_RUNS_PER_CALL:
        return Problem(f"One call may dispatch {MAX_RUNS_PER_CALL:,} runs, not {len(runs):,}", hint=hint)
    size = sum(len(run.payload_base64) + sum(map(len, (*run.meta, *run.meta.values()))) for run in runs)
    if size > MAX_BYTES_PER_CALL:
        return Problem(
            f"The meta and payloads of one call may take {MAX_BYTES_PER_CALL >> 20} MiB in base64", hint=hint
        )
    return None


def check_many(parent: StoredJob, options: Submission, requests: Sequence[Submission]) -> None:
    """Raises JobError for all that `child` would refuse, with each request's position. They share the `options`."""
    check_parent(parent)
    rules = _rules_of(parent.job)
    of_items = (of_item(position, _run_problems(rules, each)) for position, each in enumerate(requests))
    if problems := list(islice(chain(_option_problems(options), chain.from_iterable(of_items)), MAX_PROBLEMS)):
        raise JobError(problems)


def of_item(position: int, problems: Iterable[Problem]) -> Iterator[Problem]:
    return (replace(each, message=f"item {position}: {each.message}") for each in problems)


def _rules_of(job: Job) -> Parameterized:
    if job.parameterized is None or job.dispatched:
        raise JobError([Problem(f'Job "{job.id}" is not parameterized, so it cannot be dispatched')])
    return job.parameterized


def _run_problems(rules: Parameterized, request: Submission) -> Iterator[Problem]:
    yield from _meta_problems(rules, request.meta)
    yield from _payload_problems(rules, request.payload_base64)


def storable_token(token: str) -> str:
    """The idempotency token itself, or a digest of one that is too long or is not valid text."""
    if len(token) <= _LONGEST_STORED_TOKEN and token.isprintable():
        return token
    return "sha256:" + hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def _option_problems(request: Submission) -> Iterator[Problem]:
    if not 0 <= request.priority <= 100:
        yield Problem(f"The priority of a dispatch must be from 1 to 100, not {request.priority}")
    prefix = request.id_prefix
    if len(prefix) > MAX_PREFIX_LENGTH or " " in prefix or not prefix.isprintable():
        yield Problem(f"The ID prefix must be up to {MAX_PREFIX_LENGTH} printable characters, with no space")


def _meta_problems(rules: Parameterized, meta: Mapping[str, str]) -> Iterator[Problem]:
    try:
        size = sum(len(key.encode()) + len(value.encode()) for key, value in meta.items())
        size -= len(meta.get(job_meta.AFTER, "").encode())  # It has a limit of its own.
    except UnicodeEncodeError:
        yield Problem("The meta holds text that is not valid Unicode")
        return
    if size > MAX_META_BYTES:
        yield Problem(f"The meta of a dispatch may not exceed {MAX_META_BYTES} bytes")
        return
    allowed = [*rules.meta_required, *rules.meta_optional]
    if unknown := sorted(meta.keys() - {*allowed, *job_meta.DISPATCH_KEYS}):
        hint = f"the job takes {', '.join(allowed) or 'none'}"
        yield Problem(f"Dispatch included unpermitted meta keys: {', '.join(unknown)}", hint=hint)
    if missing := [key for key in rules.meta_required if key not in meta]:
        yield Problem(f"Dispatch did not provide required meta keys: {', '.join(missing)}")
    if not meta.keys().isdisjoint(job_meta.KEYS):
        from serai.validation.rules.meta import check_values  # A client imports this module, and seldom needs rules.

        yield from (Problem(each.message[:400]) for each in check_values(meta, ""))


def _payload_problems(rules: Parameterized, payload_base64: str) -> Iterator[Problem]:
    try:
        size = len(base64.b64decode(payload_base64, validate=True))
    except ValueError:
        yield Problem("The payload is not base64")
        return
    if size and rules.payload == "forbidden":
        yield Problem("The job forbids a payload, but one was given")
    elif not size and rules.payload == "required":
        yield Problem("The job requires a payload, but none was given")
    elif size > MAX_PAYLOAD_BYTES:
        yield Problem(f"The payload exceeds the maximum of {MAX_PAYLOAD_BYTES} bytes")
