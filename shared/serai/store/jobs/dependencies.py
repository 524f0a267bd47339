"""Which jobs wait for which. `lua/holds.lua` keeps the two indexes, `keys.awaited` and `keys.dependents`."""

from collections.abc import Collection, Sequence

from serai.events.catalogue import EvaluateJob, EventType, LaunchPeriodicJob, ReleaseJob
from serai.model import job_meta
from serai.model.event import Event
from serai.model.record import job_key, split_job_key
from serai.model.stored_job import Hold, JobState, StoredJob
from serai.scheduling.fairness import lane_of
from serai.store.jobs import jobs, outcomes, submissions
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction
from serai.submissions import dependencies
from serai.submissions.dependencies import Standing

WAITS_BEGUN = "dependency-waits"
"""The counter that rises whenever a job begins to wait, so that a search for cycles can tell that it is out of date."""


def standings(
    store: Store, namespace: str, job_ids: Sequence[str], transaction: Transaction | None = None
) -> dict[str, Standing]:
    """How far each job is, by ID. The transaction is refused if one that may prove endless is admitted meanwhile."""
    names = [job_key(namespace, job_id) for job_id in job_ids]
    # In the order in which work passes through them, so that none is missed on its way.
    queued = submissions.queued_by(store, names)
    admitted = [name for name in names if name not in queued]
    stored = jobs.load(store, admitted)
    pending = store.batch(("EXISTS", keys.pending_evaluations(name)) for name in stored)
    states = jobs.states(store, stored)
    found: dict[str, Standing] = dict.fromkeys(queued, "unfinished")
    for (name, job), is_pending in zip(stored.items(), pending, strict=True):
        if standing := _standing(job, JobState() if is_pending else states.get(name, JobState())):
            found[name] = standing
    for name, outcome in outcomes.load(store, [name for name in admitted if name not in found]).items():
        if not isinstance(outcome, str):
            found[name] = outcome.status
        elif outcome != "missing":
            found[name] = "stopped" if outcome == "stopping" else "unfinished"
    for name, submission_id in queued.items():
        # Thousands of runs are admitted a few at a time, so to guard on those would refuse it again and again.
        if transaction and "/dispatch-" not in name:
            transaction.expect_value(keys.QUEUED_JOBS, name, submission_id)
    return {job_id: found.get(name, "missing") for job_id, name in zip(job_ids, names, strict=True)}


def _standing(stored: StoredJob, state: JobState) -> Standing | None:
    """None for a job that ended under a release which recorded no outcome."""
    if stored.purge:
        return "missing"
    if not dependencies.can_end(stored.job):
        return "endless"
    if state.status != "dead" or state.job_revision != stored.revision:
        return "unfinished"
    return state.outcome or None


def cycle(store: Store, transaction: Transaction, job: str, wanted: Collection[str]) -> list[str]:
    """The cycle that the job would close by waiting for those keys, starting with itself. Empty if there is none.

    It searches from the job through those that wait for it, who are usually none. The transaction is refused if that
    search is out of date, so two validators cannot each add half of a cycle.
    """
    begun = store.call("HGET", keys.COUNTERS, WAITS_BEGUN) or ""
    waits_for, level = {job: ""}, [job]
    while level:
        waiting = store.batch(("SMEMBERS", keys.dependents(name)) for name in level)
        if level == [job]:
            # A parameterized job's runs wait for its dependencies. Nothing waits for such a job itself.
            waiting[0] = [*waiting[0], *store.call("ZRANGE", keys.held_runs(job), 0, -1)]
        found = {each: name for name, names in zip(level, waiting, strict=True) for each in names}
        level = [name for name in found if name not in waits_for]
        waits_for |= {name: found[name] for name in level}
        if closing := next((name for name in level if name in wanted), ""):
            path = [job]
            while closing != job:
                path.append(closing)
                closing = waits_for[closing]
            return path
    if len(waits_for) > 1:
        transaction.expect_value(keys.COUNTERS, WAITS_BEGUN, begun)
    else:
        transaction.expect_absent(keys.dependents(job))
    return []


def wait(transaction: Transaction, stored: StoredJob, unfinished: Sequence[str]) -> None:
    """Has `ReleaseJob` sent when the job's wait for those keys is over."""
    transaction.call("HINCRBY", keys.COUNTERS, WAITS_BEGUN, 1)
    transaction.await_jobs(stored.key, unfinished, "run" if job_meta.runs_after_failure(stored.job) else "cancel")


def remaining_hold(store: Store, stored: StoredJob) -> Hold | None:
    """For a job that has waited for others: its hold if it still does, its cancellation, or None if it may start."""
    waits, failure = store.batch(
        [("EXISTS", keys.awaited(stored.key)), ("HGET", keys.FAILED_DEPENDENCIES, stored.key)], atomic=True
    )
    if failure:
        standing, _, name = failure.partition(" ")
        return dependencies.cancellation(split_job_key(name)[1], standing)
    return stored.hold if waits else None


def change_hold(transaction: Transaction, stored: StoredJob, hold: Hold | None) -> None:
    """Stores the same version of the job with another hold, and has it evaluated."""
    job, new = stored.key, stored.changed(hold=hold)
    transaction.expect_revision(keys.JOBS, job, stored.revision)
    transaction.put(keys.JOBS, {job: new})
    transaction.put(keys.versions(job), {str(new.version): new})
    transaction.send_in_lane(EvaluateJob(job=job), lane_of(new))
    if new.job.periodic is not None:
        transaction.send(LaunchPeriodicJob(job=job))
    if new.job.is_parent:
        transaction.send(ReleaseJob(job=job))
    if hold is None or hold.kind == "canceled":
        kind, data = (EventType.JOB_CANCELED, {"reason": hold.reason}) if hold else (EventType.JOB_RELEASED, {})
        transaction.log(Event(type=kind, namespace=new.job.namespace, job_id=new.job.id, data=data))


def describe_hold(store: Store, stored: StoredJob) -> str:
    """What the job waits for now, or why it was cancelled. Empty if it has no hold."""
    if stored.hold is None:
        return ""
    if stored.hold.kind == "dependencies" and (names := store.call("SMEMBERS", keys.awaited(stored.key))):
        unfinished = sorted(split_job_key(name)[1] for name in names)
        return dependencies.progress(unfinished, len(job_meta.dependencies(stored.job.meta)))
    return stored.hold.describe()
