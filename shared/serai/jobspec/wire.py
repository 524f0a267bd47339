"""The JSON in which a job is sent to the validator: the fields that its author set, with their positions."""

from typing import Any, NamedTuple

from pydantic import ValidationError

from serai.jobspec import json_text
from serai.jobspec.limits import MAX_BLOCKS, MAX_VALUES, MAX_WIRE_BYTES, MAX_WIRE_VALUES, check_size, too_many
from serai.model.job import Job
from serai.model.job.build import build_job
from serai.model.job.written import written
from serai.model.job_history import MAX_SOURCE_BYTES, SubmittedSource
from serai.model.problem import JobError, Problem

FORMAT = 1
_TOO_LARGE = "too large"
"""Sent in place of a source that is over the limit, so that the validator's answer can say so."""


class Received(NamedTuple):
    job: Job
    source: SubmittedSource | None
    warnings: tuple[Problem, ...]


def to_wire(job: Job, source: SubmittedSource | None = None) -> str:
    """Encodes the job. Raises JobError if the result is larger than the validator accepts."""
    file = job.source.file if job.source else ""
    document: dict[str, Any] = {"format": FORMAT, "job": written(job)}
    if source:
        fits = source.size_bytes <= MAX_SOURCE_BYTES
        document["submitted"] = source.model_dump(exclude_defaults=True) if fits else _TOO_LARGE
    data = json_text.encode(document, file)
    if len(data) > MAX_WIRE_BYTES and source:
        data = json_text.encode(document | {"submitted": _TOO_LARGE}, file)
    if len(data) > MAX_WIRE_BYTES:
        raise JobError([Problem(f"the job is larger than {MAX_WIRE_BYTES // 2**20} MiB", file)])
    return data.decode()


def from_wire(text: str | bytes) -> Job:
    return receive(text).job


def receive(text: str | bytes) -> Received:
    """Decodes a job, checking its format, size and types since anyone may have written it. Raises JobError."""
    document = json_text.decode(text, "", max_bytes=MAX_WIRE_BYTES, max_values=MAX_WIRE_VALUES)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        hint = "submit it with the release of serai that the workers run"
        raise JobError([Problem(f"the submission is not in format {FORMAT}", hint=hint)])
    job = document.get("job")
    if isinstance(job, dict) and len(text) > MAX_BLOCKS:
        check_size(job, "")
        source = job.get("source")
        parts = source.values() if isinstance(source, dict) else ()
        if sum(len(part) for part in parts if isinstance(part, dict)) > MAX_VALUES:
            raise too_many(MAX_VALUES, "positions", "")
    return Received(build_job(job), *_source_in(document.get("submitted")))


def _source_in(submitted: object) -> tuple[SubmittedSource | None, tuple[Problem, ...]]:
    if submitted is None:
        return None, ()
    try:
        if (
            submitted != _TOO_LARGE
            and (source := SubmittedSource.model_validate(submitted)).size_bytes <= MAX_SOURCE_BYTES
        ):
            return source, ()
        reason = f"with its variables it is larger than {MAX_SOURCE_BYTES >> 20} MiB"
    except ValidationError:
        reason = "this release cannot read the form in which it was sent"
    return None, (source_not_kept(reason),)


def source_not_kept(reason: str) -> Problem:
    return Problem(f"the job's file is not kept for `job inspect -hcl`: {reason}", severity="warning")
