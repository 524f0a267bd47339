"""Changing jobs. Every change goes through the validator's queue, in the order it was made."""

import base64
import re
import time
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from serai import jobspec
from serai.client.base import ClientBase
from serai.client.dependencies import After, AfterFailure, dependency_meta, merged, with_meta
from serai.client.handle import Handle
from serai.client.retrying import retry_for
from serai.client.run_requests import run_requests
from serai.cluster.operations import ClusterOperations
from serai.jobspec.job_text import read_job_text
from serai.model.job import Job
from serai.model.job_history import SubmittedSource
from serai.model.problem import JobError, Problem, UnansweredError
from serai.model.record import new_id
from serai.model.submission import Submission
from serai.submissions.dispatch import storable_token

JobSource = Job | str | PathLike[str] | dict[str, Any]

SEND_ATTEMPTS = 3
# A slower failure is not retried: the caller has waited long enough, and an api that is stopping has no more time.
RESEND_WITHIN_S = 1.5
MAX_SENT_PAYLOAD_BYTES = 1 << 20


def read_job(source: JobSource, variables: Mapping[str, Any] | None = None, *, strict: bool = False) -> Job:
    return _read_with_source(source, variables, strict)[0]


def _read_with_source(
    source: JobSource, variables: Mapping[str, Any] | None, strict: bool
) -> tuple[Job, SubmittedSource | None]:
    job, text = _parse_job_source(source, variables)
    if strict:
        from serai.validation import admit  # Only the validator needs the rules otherwise.

        admit(job, strict=True)
    if text is None:
        return job, None
    from serai.jobspec.submitted import submitted_source

    return job, submitted_source(text, variables)


def _parse_job_source(source: JobSource, variables: Mapping[str, Any] | None) -> tuple[Job, str | None]:
    """The job, and its text if it was given as text or as a file."""
    if isinstance(source, Job):
        return source, None
    # The text of a job always holds a brace, and a file's name hardly ever does.
    if isinstance(source, PathLike) or (isinstance(source, str) and source.strip() and not {"{", "\n"} & set(source)):
        from serai.jobspec.parse import parse_saved_job

        file = Path(source)
        text = read_job_text(lambda: file.open("rb"), str(file))
        return parse_saved_job(text, str(file), variables), text
    return jobspec.parse_job(source, variables=variables), source if isinstance(source, str) else None


def registration(
    job: Job,
    namespace: str,
    check_index: int | None = None,
    idempotency_key: str | None = None,
    source: SubmittedSource | None = None,
) -> Submission:
    """The submission that registers the job: in its own namespace or, if it names none, in this one."""
    if job.namespace in ("", "default"):
        job = job.model_copy(update={"namespace": _namespace_of(job, namespace)})
    return Submission(
        id=_key_or_new(idempotency_key),
        action="register",
        namespace=job.namespace,
        job_id=job.id,
        job=jobspec.to_wire(job, source),
        check_index=check_index,
    )


def _namespace_of(job: Job, namespace: str) -> str:
    if job.namespace not in ("", "default"):
        return job.namespace
    return "default" if namespace == "*" else namespace


class SubmitCalls(ClientBase):
    def submit(
        self,
        job: JobSource,
        *,
        variables: Mapping[str, Any] | None = None,
        check_index: int | None = None,
        idempotency_key: str | None = None,
        strict: bool = False,
        after: After = (),
        after_failure: AfterFailure | None = None,
    ) -> Handle:
        """Queues a job: a Job, the text or path of a job file, or a dictionary in the API's shape.

        A file's text is kept with the job, and so are `variables`: see `source`.
        With `check_index` it is refused unless the stored job has that revision (0: there is none).
        Submissions of one job with the same `idempotency_key` count once.
        With `strict`, a job that has an error, or work that is known not to run, raises JobError and is not queued.
        It is placed only once the handles or job IDs in `after` have ended. If one fails, it is cancelled, unless
        `after_failure` is "run".
        """
        parsed, source = _read_with_source(job, variables, strict)
        parsed = with_meta(parsed, dependency_meta(after, after_failure, _namespace_of(parsed, self.namespace)))
        return self._send([registration(parsed, self.namespace, check_index, idempotency_key, source)])[0]

    def submit_many(self, jobs: Iterable[JobSource], *, strict: bool = False) -> list[Handle]:
        """Queues the jobs in batches. If one cannot be read, or `strict` refuses it, none is queued."""
        read = (_read_with_source(job, None, strict) for job in jobs)
        return self._send([registration(job, self.namespace, source=source) for job, source in read])

    def stop(self, job_id: str, *, purge: bool = False) -> Handle:
        """Stops the job's allocations. `purge` also forgets the job."""
        return self._submit_action("stop", job_id, purge=purge)

    def start(self, job_id: str) -> Handle:
        """Runs a stopped job again, as a new version."""
        return self._submit_action("start", job_id)

    def evaluate(self, job_id: str, *, force_reschedule: bool = False) -> Handle:
        """Has the job planned again. `force_reschedule` replaces its failed allocations now, whatever their policy."""
        return self._submit_action("evaluate", job_id, force_reschedule=force_reschedule)

    def scale(self, job_id: str, count: int, *, group: str = "", check_index: int | None = None) -> Handle:
        """Sets a group's count. `group` may be left out where the job has only one."""
        return self._submit_action("scale", job_id, group=group, count=count, check_index=check_index)

    def revert(self, job_id: str, version: int | str, *, check_index: int | None = None) -> Handle:
        """Registers an earlier version again, as a new one. `version` is its number or its tag."""
        if isinstance(version, str):
            is_number = re.fullmatch("[0-9]{1,18}", version)
            version = int(version) if is_number else self._cluster.tagged_version(self._key(job_id), version)
        return self._submit_action("revert", job_id, version=version, check_index=check_index)

    def dispatch(
        self,
        job_id: str,
        *,
        meta: Mapping[str, str] | None = None,
        payload: bytes = b"",
        idempotency_key: str | None = None,
        id_prefix: str = "",
        priority: int = 0,
        after: After = (),
        after_failure: AfterFailure | None = None,
    ) -> Handle:
        """Starts one run of a parameterized job. `id_prefix` goes into its ID, and `priority` replaces the job's.

        While a run with the same `idempotency_key` exists, the handle is for that run, and no other starts.
        `after` and `after_failure` are as for `submit`.
        """
        if len(payload) > MAX_SENT_PAYLOAD_BYTES:
            raise JobError([Problem(f"The payload has {len(payload):,} bytes, which is far over the limit")])
        return self._submit_action(
            "dispatch",
            job_id,
            idempotency_key,
            meta=merged(meta or {}, dependency_meta(after, after_failure, self.namespace)),
            payload_base64=base64.b64encode(payload).decode(),
            idempotency_token=storable_token(idempotency_key or ""),
            id_prefix=id_prefix,
            priority=priority,
        )

    def dispatch_many(
        self,
        job_id: str,
        items: Iterable[Mapping[str, Any]],
        *,
        id_prefix: str = "",
        priority: int = 0,
        after: After = (),
        after_failure: AfterFailure | None = None,
    ) -> list[Handle]:
        """Starts one run for each item, which may have "meta", "payload" and "idempotency_key", as `dispatch` does.

        If an item is bad, JobError gives its position, counted from 0, and nothing is queued.
        The handles are in the items' order, and each has its run's `job_id` at once.
        """
        job, requests = self._key(job_id), run_requests(items, dependency_meta(after, after_failure, self.namespace))
        if not requests:
            return []
        queue = partial(self._cluster.dispatch_many, job, new_id(), requests, id_prefix, priority)
        queued = retry_for(RESEND_WITHIN_S, queue, UnansweredError, attempts=SEND_ATTEMPTS)
        return [Handle(self._cluster, job, run.key, run.job_id) for run in queued]

    def launch(self, job_id: str) -> Handle:
        """Starts one run of a periodic job now."""
        return self._submit_action("launch", job_id, launch_at=time.time())

    def _submit_action(self, action: Any, job_id: str, idempotency_key: str | None = None, **details: Any) -> Handle:
        key = _key_or_new(idempotency_key)
        return self._send([Submission(id=key, action=action, namespace=self.namespace, job_id=job_id, **details)])[0]

    def _send(self, batch: list[Submission]) -> list[Handle]:
        return send(self._cluster, batch)


def send(cluster: ClusterOperations, batch: list[Submission]) -> list[Handle]:
    # The reply may be what was lost. Sending again is safe, because a submission's ID counts once.
    keys = retry_for(RESEND_WITHIN_S, partial(cluster.submit, batch), UnansweredError, attempts=SEND_ATTEMPTS)
    return [
        Handle(cluster, each.job_key, key, None if each.action in ("dispatch", "launch") else each.job_id)
        for each, key in zip(batch, keys, strict=True)
    ]


def _key_or_new(idempotency_key: str | None) -> str:
    """What `ClusterOperations.submit` makes the submission's ID from. It is escaped, so that any text can be sent."""
    return new_id() if idempotency_key is None else repr(idempotency_key)
