"""The outcomes of batch jobs: made from a job's records while it has them, and archived as those are collected."""

import re
from collections.abc import Iterable, Sequence

from serai.model.outcome import Attempt, Outcome, Unfinished
from serai.model.record import job_key, split_job_key
from serai.model.stored_job import JobState, StoredJob
from serai.scheduling.attempts import attempt_of, current_version, outcome_of
from serai.scheduling.reconcile.garbage_collection import Garbage
from serai.scheduling.result import child_has_ended
from serai.store.jobs import output, submissions, views
from serai.store.jobs.views import JobSnapshot
from serai.store.nodes import nodes
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import pairs, parse, parse_one
from serai.store.redis.transaction import Transaction

ARCHIVED_BYTES = "archived-bytes"
"""The field of `keys.OUTPUT_SPACE` that counts what `keys.OUTCOMES` holds."""
MAX_ARCHIVED_BYTES = 64 << 20
EXPIRED_AT_ONCE = 500


def load(store: Store, jobs: Sequence[str]) -> dict[str, Outcome | Unfinished]:
    """For each job its outcome, without output, or why it has none. Only a dead job's allocations are read."""
    if not jobs:
        return {}
    # Submissions come first: one that is taken off its list meanwhile shows in the job.
    queued = submissions.queued(store, jobs)
    texts, states = store.batch([("HMGET", keys.JOBS, *jobs), ("HMGET", keys.JOB_STATES, *jobs)])
    found: dict[str, Outcome | Unfinished] = {}
    for job, text, state in zip(jobs, texts, states, strict=True):
        if job in queued:
            found[job] = "queued"
        elif text is not None:
            stored = parse_one(StoredJob, keys.JOBS, job, text)
            if reason := _unfinished(stored, parse_one(JobState, keys.JOB_STATES, job, state or "{}")):
                found[job] = reason
    dead = [job for job, text in zip(jobs, texts, strict=True) if text is not None and job not in found]
    found |= _of_dead(store, dead)
    gone = [job for job in jobs if job not in found]
    kept = archived(store, gone)
    return found | {job: kept.get(job, "missing") for job in gone}


def _unfinished(stored: StoredJob, state: JobState) -> Unfinished | None:
    if stored.purge:
        return "missing"
    if stored.job.is_parent:
        return "launches"
    if not stored.job.is_batch:
        return "endless"
    if state.job_revision != stored.revision:
        return "queued"
    if state.status == "dead":
        return None
    return "waiting" if state.blocked_eval and state.status == "pending" else "running"


def _of_dead(store: Store, jobs: Sequence[str]) -> dict[str, Outcome | Unfinished]:
    snapshots = views.load(store, jobs)
    # Read after the allocations, so that one which is collected in between is in both and not in neither.
    earlier = _collected_attempts(store, list(snapshots))
    unreported = {
        each.node_id for job in snapshots.values() for each in job.view.allocations if not each.state.finished
    }
    hosts = nodes.load(store, unreported) if unreported else {}
    # A job that is collected meanwhile has only some of its records left, and its outcome is in the archive.
    present = store.fields((keys.JOB_STATES, list(snapshots)))[0]
    found: dict[str, Outcome | Unfinished] = {}
    for job in present:
        snapshot = snapshots[job]
        if child_has_ended(snapshot.view, snapshot.evaluations, hosts):
            found[job] = _outcome(snapshot, _attempts(snapshot, earlier[job]).values())
        else:
            found[job] = "stopping" if snapshot.view.stored.stop else "queued"
    return found


def _collected_attempts(store: Store, jobs: Sequence[str]) -> dict[str, dict[str, Attempt]]:
    replies = store.batch(("HGETALL", keys.job_attempts(job)) for job in jobs)
    return {job: parse(Attempt, keys.job_attempts(job), pairs(flat)) for job, flat in zip(jobs, replies, strict=True)}


def _attempts(snapshot: JobSnapshot, collected: dict[str, Attempt]) -> dict[str, Attempt]:
    job = snapshot.view.stored.job
    return collected | {each.id: attempt_of(each, job) for each in snapshot.view.allocations}


def _outcome(snapshot: JobSnapshot, attempts: Iterable[Attempt]) -> Outcome:
    return outcome_of(snapshot.view.stored, snapshot.evaluations.state, attempts)


def archived(store: Store, jobs: Sequence[str]) -> dict[str, Outcome]:
    """The outcomes of those of the jobs that have been collected. A later job may have taken such an ID."""
    return store.records(Outcome, keys.OUTCOMES, jobs) if jobs else {}


def runs_of(store: Store, parent: str, ending: str = "") -> list[str]:
    """The keys of a periodic or parameterized job's runs, with those that are queued or archived; sorted."""
    prefix, suffix = (re.sub(r"[\\*?\[\]]", r"\\\g<0>", text) for text in (parent, ending))
    # In the order in which a run passes through them, so that none is missed on its way.
    queued = _scan(store, "HSCAN", keys.QUEUED_JOBS, f"{prefix}/*{suffix}")[::2]
    stored = _scan(store, "SSCAN", keys.children(parent), f"*{suffix}")
    collected = _scan(store, "ZSCAN", keys.OUTCOME_ORDER, f"{prefix}/*{suffix}")[::2]
    launched = (f"{parent}/dispatch-", f"{parent}/periodic-")
    return sorted({*stored, *(each for each in (*queued, *collected) if each.startswith(launched))})


def _scan(store: Store, command: str, key: str, pattern: str) -> list[str]:
    cursor, found = 0, []
    while True:
        cursor, page = store.call(command, key, cursor, "MATCH", pattern, "COUNT", 5000)
        found += page
        if not int(cursor):
            return found


def archive(store: Store, transaction: Transaction, snapshot: JobSnapshot, garbage: Garbage) -> None:
    """Keeps what the job's outcome needs of the records that go, and forgets output that it will not show."""
    job, stored = snapshot.key, snapshot.view.stored
    if not (garbage.job or garbage.allocations):
        return
    # The job's type can have changed, so even a service may have earlier attempts.
    collected = _collected_attempts(store, [job])[job]
    gone = set(garbage.allocations)
    batch = [each for each in snapshot.view.allocations if each.id in gone and each.job_type in output.KEPT_FOR]
    attempts = collected | {each.id: attempt_of(each, stored.job) for each in batch}
    has_outcome = stored.job.is_batch and not (stored.purge or stored.job.is_parent)
    if garbage.job:
        _forget(store, transaction, [job])
        transaction.call("DEL", keys.job_attempts(job))
        shown: set[str] = set()
        if has_outcome:
            outcome = _outcome(snapshot, attempts.values())
            shown = {task.allocation_id for task in outcome.tasks}
            _put(transaction, outcome)
    else:
        version = current_version(stored, snapshot.evaluations.state)
        shown = {name for name, each in attempts.items() if has_outcome and each.job_version == version}
        transaction.put(keys.job_attempts(job), {name: attempts[name] for name in shown - collected.keys()})
        transaction.call_in_chunks("HDEL", keys.job_attempts(job), collected.keys() - shown)
    output.forget(transaction, stored.job.namespace, attempts.keys() - shown)


def _put(transaction: Transaction, outcome: Outcome) -> None:
    job, text = job_key(outcome.namespace, outcome.job_id), outcome.model_dump_json(exclude_defaults=True)
    transaction.call("HSET", keys.OUTCOMES, job, text)
    transaction.schedule(keys.OUTCOME_ORDER, job)
    transaction.call("HINCRBY", keys.OUTPUT_SPACE, ARCHIVED_BYTES, len(text.encode()))


def expire(store: Store, transaction: Transaction, keep_s: float) -> bool:
    """Deletes the archived outcomes that are too old, and the oldest while all take too much. True if more may be."""
    oldest, used = store.batch(
        [
            ("ZRANGE", keys.OUTCOME_ORDER, 0, EXPIRED_AT_ONCE - 1, "WITHSCORES"),
            ("HGET", keys.OUTPUT_SPACE, ARCHIVED_BYTES),
        ]
    )
    if not oldest:
        return False
    times, horizon = pairs(oldest), store.now_ms() - keep_s * 1000
    excess = int(used or 0) - MAX_ARCHIVED_BYTES
    sizes = store.batch(("HSTRLEN", keys.OUTCOMES, job) for job in times) if excess > 0 else [0] * len(times)
    due = []
    for (job, time), size in zip(times.items(), sizes, strict=True):
        if float(time) > horizon and excess <= 0:
            break
        due.append(job)
        excess -= size
    _forget(store, transaction, due)
    # For any that had no outcome, which would otherwise stay the oldest for good.
    transaction.call_in_chunks("ZREM", keys.OUTCOME_ORDER, due)
    return len(due) == EXPIRED_AT_ONCE


def _forget(store: Store, transaction: Transaction, jobs: Sequence[str]) -> None:
    texts = store.fields((keys.OUTCOMES, jobs))[0]
    readable = parse(Outcome, keys.OUTCOMES, texts)
    for job, text in texts.items():
        # Another keeper may be replacing or deleting it.
        transaction.expect_value(keys.OUTCOMES, job, text)
        transaction.call("HDEL", keys.OUTCOMES, job)
        transaction.call("ZREM", keys.OUTCOME_ORDER, job)
        transaction.call("HINCRBY", keys.OUTPUT_SPACE, ARCHIVED_BYTES, -len(text.encode()))
        if outcome := readable.get(job):
            output.forget(transaction, split_job_key(job)[0], {task.allocation_id for task in outcome.tasks})
