"""The jobs that a periodic or parameterized job has launched: which still run, and which dispatch made which."""

import json
from collections.abc import Collection, Mapping

from serai.model.stored_job import JobState, StoredJob
from serai.model.submission import Submission
from serai.scheduling.result import child_has_ended
from serai.store.jobs import jobs, submissions, views
from serai.store.nodes import nodes
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction

LATEST_EXAMINED = 10


def unfinished(store: Store, parent: str) -> str | None:
    """The key of a child that waits, runs or is still stopping; None if there is none."""
    names = jobs.children(store, parent)
    states = jobs.states(store, names)
    if alive := next((name for name in names if name not in states or states[name].status != "dead"), None):
        return alive
    # "dead" is not enough: a job is dead as soon as it is told to stop, and its state lags when placement is behind.
    uncertain = set(sorted(names, key=lambda name: states[name].modified_at)[-LATEST_EXAMINED:])
    uncertain.update(name for name in names if _counts_running(states[name]))
    snapshots = views.load(store, sorted(uncertain)).values()
    hosts = nodes.load(
        store, {each.node_id for job in snapshots for each in job.view.allocations if not each.state.finished}
    )
    return next((job.key for job in snapshots if not child_has_ended(job.view, job.evaluations, hosts)), None)


def _counts_running(state: JobState) -> bool:
    return any(group.starting or group.running or group.unknown for group in state.summary.values())


def dispatched_with(store: Store, parent: str, tokens: Collection[str]) -> dict[str, StoredJob]:
    """The child that was dispatched with each idempotency token, unless it has been purged or collected."""
    names = named_by(store, parent, tokens)
    found = jobs.load(store, set(names.values()))
    return {token: found[name] for token, name in names.items() if name in found and not found[name].purge}


def reserve_tokens(store: Store, transaction: Transaction, parent: str, wanted: Mapping[str, str]) -> dict[str, str]:
    """For each token the key of the child that has it, or is queued to. One that is free goes to its `wanted` key."""
    names = named_by(store, parent, wanted)
    queued = submissions.queued(store, list(names.values()))
    present = {name for name, child in jobs.load(store, set(names.values()) - queued).items() if not child.purge}
    taken = {token: name for token, name in names.items() if name in queued or name in present}
    for token in wanted.keys() - taken.keys():
        transaction.expect_value(keys.DISPATCH_TOKENS, _field(parent, token), names.get(token, ""))
        transaction.call("HSET", keys.DISPATCH_TOKENS, _field(parent, token), wanted[token])
    return {**wanted, **taken}


def release_token(transaction: Transaction, refused: Submission) -> None:
    """Undoes `reserve_tokens` for a run that will not exist."""
    if refused.run_id and refused.idempotency_token:
        field = _field(refused.job_key, refused.idempotency_token)
        transaction.delete_if_equal(keys.DISPATCH_TOKENS, field, refused.subject_key)


def named_by(store: Store, parent: str, tokens: Collection[str]) -> dict[str, str]:
    """The key of the child that each token was last given to, whether or not that child exists."""
    fields = {_field(parent, token): token for token in tokens}
    return {fields[field]: name for field, name in store.fields((keys.DISPATCH_TOKENS, list(fields)))[0].items()}


def remember_token(transaction: Transaction, child: StoredJob) -> None:
    if field := _token_field(child):
        transaction.call("HSET", keys.DISPATCH_TOKENS, field, child.key)


def forget_token(store: Store, transaction: Transaction, child: StoredJob) -> None:
    """Deletes the child's idempotency token, unless a later child has taken it over."""
    if (field := _token_field(child)) and store.call("HGET", keys.DISPATCH_TOKENS, field) == child.key:
        transaction.expect_value(keys.DISPATCH_TOKENS, field, child.key)
        transaction.call("HDEL", keys.DISPATCH_TOKENS, field)


def _token_field(child: StoredJob) -> str:
    token = child.job.dispatch_idempotency_token
    return _field(child.parent_key, token) if token and child.parent_id else ""


def _field(parent: str, token: str) -> str:
    return json.dumps([parent, token])
