"""Queues many runs of a parameterized job in one transaction, each with its ID already chosen."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError

from serai.events.catalogue import ValidateSubmission
from serai.model.record import job_key, split_job_key
from serai.model.submission import Submission
from serai.store.jobs import children, submissions
from serai.store.jobs.submissions import RUNS_WAITING, WAITING, BacklogFullError, NextSubmissions
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import VALUES_PER_STEP, Transaction, commit
from serai.submissions import dispatch

# One job cannot use up the whole, so its backlog refuses no other's runs.
MAX_WAITING_PER_JOB = 100_000
MAX_WAITING = 250_000
ANSWER_KEPT_S = 600
MOST_OVERTAKING = 64


def answer(store: Store, call_id: str) -> list[str] | None:
    """What `queue` returned for this call, if that was in the last minutes."""
    text = store.call("GET", keys.dispatched_runs(call_id))
    return None if text is None else list(json.loads(text))


def queue(store: Store, call_id: str, job: str, requests: Sequence[Submission]) -> list[str]:
    """Queues all or none, and returns each run's job ID. Raises ConflictError if another call got in between."""
    transaction, now = Transaction(), time.time()
    transaction.needs_memory = True
    transaction.expect_absent(keys.dispatched_runs(call_id))
    _expect_room(store, transaction, job, len(requests))
    namespace, job_id = split_job_key(job)
    names = [dispatch.bulk_run_id(job_id, request, now) for request in requests]
    tokens = [request.idempotency_token for request in requests]
    first_with_token = {token: job_key(namespace, name) for token, name in zip(tokens[::-1], names[::-1], strict=True)}
    first_with_token.pop("", None)
    by_token = children.reserve_tokens(store, transaction, job, first_with_token)
    names = [split_job_key(by_token[token])[1] if token else name for token, name in zip(tokens, names, strict=True)]

    runs, now_ms = list(zip(requests, names, strict=True)), store.now_ms()
    for start in range(0, len(runs), VALUES_PER_STEP):
        part = runs[start : start + VALUES_PER_STEP]
        texts = (submissions.stored_form(request.changed(run_id=name)) for request, name in part)
        transaction.call("RPUSH", keys.submissions(job), *texts)
        transaction.call("ZADD", keys.RECEIPTS, *(word for request, _ in part for word in (now_ms, request.id)))
        queued = (word for request, name in part for word in (job_key(namespace, name), request.id))
        transaction.call("HSET", keys.QUEUED_JOBS, *queued)
    transaction.call("HINCRBY", keys.COUNTERS, RUNS_WAITING, len(runs))
    transaction.call("SET", keys.dispatched_runs(call_id), json.dumps(names), "EX", ANSWER_KEPT_S)
    transaction.send(ValidateSubmission(job=job))
    commit(store, transaction)
    return names


def overtake(store: Store, transaction: Transaction, head: NextSubmissions) -> list[Submission]:
    """Takes the latest dispatches off the list if a large call's runs are ahead, so that they need not wait for all.

    None overtakes a change to the job, or an earlier dispatch that may have its idempotency token.
    """
    key = keys.submissions(head.job)
    if not (head.more and submissions.is_run(head.texts[0]) and '"bulk_id":' in head.texts[0]):
        return []
    length, last = store.batch([("LLEN", key), ("LRANGE", key, -MOST_OVERTAKING, -1)], atomic=True)
    if length < len(head.texts) + MOST_OVERTAKING or submissions.queued(store, [head.job]):
        return []
    found = {}
    for text in last:
        with suppress(ValidationError):
            if (each := Submission.model_validate_json(text)).action == "dispatch" and not each.bulk_id:
                found[text] = each
    taken = children.named_by(store, head.job, {each.idempotency_token for each in found.values()} - {""})
    found = {text: each for text, each in found.items() if each.idempotency_token not in taken}
    for text, each in found.items():
        transaction.call("LREM", key, -1, text)
        transaction.call("HINCRBY", keys.COUNTERS, RUNS_WAITING if each.run_id else WAITING, -1)
    return list(found.values())


def _expect_room(store: Store, transaction: Transaction, job: str, count: int) -> None:
    own, every = store.batch([("LLEN", keys.submissions(job)), ("HGET", keys.COUNTERS, RUNS_WAITING)])
    if own + count > MAX_WAITING_PER_JOB or int(every or 0) + count > MAX_WAITING:
        raise BacklogFullError(
            f"At most {MAX_WAITING_PER_JOB:,} runs of one job, and {MAX_WAITING:,} in all, may wait for a validator, "
            f"so none of these {count:,} was queued: check that a validator runs, and dispatch them again later."
        )
    transaction.expect_below(keys.COUNTERS, RUNS_WAITING, MAX_WAITING - count + 1)
