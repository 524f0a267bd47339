"""Dispatching many runs at once, and asking what a job waits for."""

import time
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer
from pydantic_core import from_json, to_json

from serai.cluster.base import LARGE_BYTES, operation, query
from serai.cluster.jobs import JobOperations
from serai.model import job_meta
from serai.model.problem import JobError, Problem, SeraiError, UnavailableError, not_found
from serai.model.record import split_job_key
from serai.model.stored_job import StoredJob
from serai.model.submission import QueuedRun, RunRequest, Submission, submission_id
from serai.security.actor import current_actor
from serai.security.rules import READ_JOBS, in_some_namespace
from serai.store.jobs import bulk_dispatch, dependencies, jobs, submissions
from serai.store.redis.transaction import retry_on_conflict
from serai.submissions import dispatch
from serai.submissions.dependencies import problems

ADMISSION_TIMEOUT_S = 10.0
_ADMISSION_POLL_S = 0.02
_MAX_VALUES = 2_000_000


def _unpacked(runs: Any) -> Any:
    from serai.jobspec.json_text import has_more_values

    if not isinstance(runs, str):
        return runs
    if has_more_values(runs.encode(), _MAX_VALUES):
        raise ValueError(f"the runs have over {_MAX_VALUES:,} values")
    return from_json(runs)


def _packed(runs: list[RunRequest]) -> str:
    return to_json([run.model_dump(exclude_defaults=True) for run in runs]).decode()


Runs = Annotated[list[RunRequest], BeforeValidator(_unpacked), PlainSerializer(_packed)]
"""Sent as one text, since they can hold more values than the api takes in any other request."""


class DispatchOperations(JobOperations):
    @operation(in_some_namespace("dispatch-job"), repeatable=True, cost="computes", max_bytes=LARGE_BYTES)
    def dispatch_many(self, job: str, key: str, runs: Runs, id_prefix: str = "", priority: int = 0) -> list[QueuedRun]:
        """Queues a dispatch of the job for each run, or raises JobError and queues none.

        A call with the same `key` counts once, and has the same answer.
        """
        self._require_on_job(job, "dispatch-job")
        if problem := dispatch.size_problem(runs):
            raise JobError([problem])
        (namespace, job_id), call_id = split_job_key(job), submission_id(job, key)
        run_keys = [f"{key}-{position}" for position in range(len(runs))]
        shared = Submission(
            id="",
            action="dispatch",
            namespace=namespace,
            job_id=job_id,
            id_prefix=id_prefix,
            priority=priority,
            bulk_id=submissions.bulk_id(call_id, len(runs)),
            actor=current_actor(),
        )
        requests = [
            shared.changed(
                id=submission_id(job, run_key),
                meta=run.meta,
                payload_base64=run.payload_base64,
                idempotency_token=dispatch.storable_token(run.idempotency_token),
            )
            for run, run_key in zip(runs, run_keys, strict=True)
        ]

        def attempt() -> list[str]:
            if (earlier := bulk_dispatch.answer(self._store, call_id)) is not None:
                return earlier
            if requests and submissions.known(self._store, requests[0].id):
                raise SeraiError("These runs were queued by an earlier call with the same key.")
            dispatch.check_many(self._admitted(job), shared, requests)
            self._check_dependencies(namespace, requests)
            return bulk_dispatch.queue(self._store, call_id, job, requests) if requests else []

        if len(names := retry_on_conflict(attempt)) != len(runs):
            raise SeraiError("An earlier call with the same key queued other runs.")
        return [QueuedRun(name, run_key) for name, run_key in zip(names, run_keys, strict=True)]

    @query(READ_JOBS)
    def waits_for(self, job: str) -> str:
        """Which jobs or which turn the job waits for, or why it was cancelled, in a line. Otherwise empty."""
        self._require_on_job(job, "read-job")
        return dependencies.describe_hold(self._store, self._status(job).stored)

    def _admitted(self, job: str) -> StoredJob:
        """The job, once any change to it that is queued has been made, since the runs are checked against that."""
        deadline, job_id = time.monotonic() + ADMISSION_TIMEOUT_S, split_job_key(job)[1]
        while submissions.queued(self._store, [job]):
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f'A change to job "{job_id}" has waited {ADMISSION_TIMEOUT_S:.0f} s for a validator, so no run '
                    "was queued: check that one runs, with `serai queue status`."
                )
            time.sleep(_ADMISSION_POLL_S)
        if (stored := jobs.get(self._store, job)) is None or stored.purge:
            raise not_found("job", job_id)
        return stored

    def _check_dependencies(self, namespace: str, requests: list[Submission]) -> None:
        # Items often share one long list. Its first position stands for all.
        first = {
            each.meta[job_meta.AFTER]: at
            for at, each in reversed(list(enumerate(requests)))
            if job_meta.AFTER in each.meta
        }
        if not first:
            return
        named = {position: job_meta.dependencies(requests[position].meta) for position in sorted(first.values())}
        known = dependencies.standings(
            self._store, namespace, list({name for names in named.values() for name in names})
        )
        found: list[Problem] = []
        for position, names in named.items():
            found += dispatch.of_item(position, problems(namespace, {name: known[name] for name in names}))
        if found:
            raise JobError(found[: dispatch.MAX_PROBLEMS])
