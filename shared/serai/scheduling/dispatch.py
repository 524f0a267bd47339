"""One requested run of a parameterized job."""

import base64
from collections.abc import Iterator, Mapping

from serai.model.job import Job, Parameterized
from serai.model.problem import JobError, Problem

MAX_PAYLOAD_BYTES = 16 * 1024
MAX_META_BYTES = 64 * 1024


def child(job: Job, meta: Mapping[str, str], payload_base64: str, now: float, unique: str) -> Job:
    """The job to run. `unique` tells it from others of the same second. Raises `JobError` with every problem."""
    if job.parameterized is None or job.dispatched:
        raise JobError([Problem(f'Job "{job.id}" is not parameterized, so it cannot be dispatched')])
    problems = [*_meta_problems(job.parameterized, meta), *_payload_problems(job.parameterized, payload_base64)]
    if problems:
        raise JobError(problems)
    name = f"{job.id}/dispatch-{int(now)}-{unique[:8]}"
    return job.model_copy(
        update={
            "id": name,
            "name": name,
            "parent_id": job.id,
            "dispatched": True,
            "meta": {**job.meta, **meta},
            "payload_base64": payload_base64,
        }
    )


def _meta_problems(rules: Parameterized, meta: Mapping[str, str]) -> Iterator[Problem]:
    if sum(len(key.encode()) + len(value.encode()) for key, value in meta.items()) > MAX_META_BYTES:
        yield Problem(f"The meta of a dispatch may not exceed {MAX_META_BYTES} bytes")
        return
    allowed = [*rules.meta_required, *rules.meta_optional]
    if unknown := sorted(meta.keys() - set(allowed)):
        hint = f"the job takes {', '.join(allowed) or 'none'}"
        yield Problem(f"Dispatch included unpermitted meta keys: {', '.join(unknown)}", hint=hint)
    if missing := [key for key in rules.meta_required if key not in meta]:
        yield Problem(f"Dispatch did not provide required meta keys: {', '.join(missing)}")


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
