"""What the records imply for the indexes of jobs that wait for other jobs, or for their turn."""

from collections.abc import Iterator

from serai.model import job_meta
from serai.model.record import job_key
from serai.store.admin.fsck.records import DumpedRecords
from serai.store.jobs.submissions import identity_of
from serai.store.jobs.turns import first_score
from serai.store.redis import keys


def queued(records: DumpedRecords) -> set[str]:
    """The keys of the jobs that a waiting submission is to make or change."""
    prefix = keys.submissions("")
    lists = (key for key in records.dump if key.startswith(prefix))
    found = (identity_of(key.removeprefix(prefix), text) for key in lists for text in records.contents(key))
    return {each.subject_key for each in found if each}


def members(records: DumpedRecords) -> Iterator[tuple[str, str, int]]:
    """Each key, with a member that it should have and that member's score."""
    unfinished = queued(records) | {each.job_key for each in records.evaluations.values() if each.status == "pending"}
    unfinished |= {job for job in records.jobs if job not in records.states or not records.states[job].outcome}
    started: dict[str, set[str]] = {}
    for job, stored in records.jobs.items():
        kind = stored.hold.kind if stored.hold else ""
        if kind == "turn":
            yield keys.held_runs(stored.parent_key), job, first_score(stored.job.priority)
        elif kind == "dependencies" and job not in records.contents(keys.FAILED_DEPENDENCIES):
            # A dependency that has ended and is run again is not waited for twice, so the records cannot tell alone.
            awaited = set(records.contents(keys.awaited(job)))
            for name in (job_key(stored.job.namespace, each) for each in job_meta.dependencies(stored.job.meta)):
                if name in unfinished and (name in awaited or job in records.contents(keys.dependents(name))):
                    yield keys.awaited(job), name, 0
                    yield keys.dependents(name), job, 0
        elif stored.parent_id and job in unfinished:
            key = keys.started_runs(stored.parent_key)
            if key not in started:
                started[key] = set(records.contents(key))
            if job in started[key]:
                yield key, job, 0


def due_for_release(records: DumpedRecords) -> Iterator[str]:
    """The keys of the jobs whose wait for others is over, and of those that have a free turn for a run that waits."""
    for job, stored in records.jobs.items():
        if stored.hold and stored.hold.kind == "dependencies":
            if not records.contents(keys.awaited(job)):
                yield job
        elif records.contents(keys.held_runs(job)):
            limit = job_meta.max_running(stored.job)
            if stored.hold or not limit or len(records.contents(keys.started_runs(job))) < limit:
                yield job
