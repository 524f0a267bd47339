"""The sources, tags and stability of a job's versions, and its scaling events."""

from collections.abc import Callable, Iterable

from serai.events.catalogue import CollectJob, EventType
from serai.model.event import Event
from serai.model.job_history import (
    ScalingEvent,
    ScalingEvents,
    StoredSource,
    SubmittedSource,
    VersionTag,
    VersionTags,
)
from serai.model.problem import SeraiError, not_found
from serai.model.record import split_job_key
from serai.model.stored_job import StoredJob
from serai.scheduling.result import STABLE_VERSIONS_KEPT
from serai.store.jobs import jobs
from serai.store.jobs.allocations import invalidate_plans
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict
from serai.submissions import tags as tag_rules


def source(store: Store, version: StoredJob) -> SubmittedSource | None:
    name = str(version.version)
    found = store.records(StoredSource, keys.job_sources(version.key), [name]).get(name)
    return found.source if found and found.submitted_at == version.submitted_at else None


def write_source(transaction: Transaction, version: StoredJob, submitted: SubmittedSource) -> None:
    stored = StoredSource(source=submitted, submitted_at=version.submitted_at)
    transaction.put(keys.job_sources(version.key), {str(version.version): stored})


def forget_sources(transaction: Transaction, job: str, versions: Iterable[int]) -> None:
    transaction.call_in_chunks("HDEL", keys.job_sources(job), map(str, versions))


def forget(transaction: Transaction, job: str) -> None:
    """Deletes the job's sources, tags and scaling events."""
    transaction.call("DEL", keys.job_sources(job))
    for table in (keys.VERSION_TAGS, keys.SCALING_EVENTS):
        transaction.call("HDEL", table, job)


def scaling_events(store: Store, job: str) -> ScalingEvents:
    return store.records(ScalingEvents, keys.SCALING_EVENTS, [job]).get(job) or ScalingEvents()


def add_scaling_event(store: Store, transaction: Transaction, job: str, event: ScalingEvent) -> None:
    """For the validator that holds the job, which is their only writer."""
    transaction.put(keys.SCALING_EVENTS, {job: scaling_events(store, job).with_event(event)})


def tags(store: Store, job: str) -> VersionTags:
    return store.record(VersionTags, keys.VERSION_TAGS, job) or VersionTags()


def apply_tag(store: Store, job: str, tag: VersionTag) -> None:
    def write(transaction: Transaction, stored: StoredJob) -> None:
        old = tags(store, job)
        new = tag_rules.applied(old.tags, tag, _version_numbers(store, job), stored.job.id)
        transaction.expect_field(keys.versions(job), str(tag.version))
        _write_tags(transaction, job, old, new)
        transaction.log(_event(stored, EventType.JOB_VERSION_TAGGED, version=tag.version, tag=tag.name))

    _change(store, job, write)


def unset_tag(store: Store, job: str, name: str) -> None:
    def write(transaction: Transaction, stored: StoredJob) -> None:
        old = tags(store, job)
        tag = tag_rules.named(old.tags, name, stored.job.id)
        _write_tags(transaction, job, old, tuple(each for each in old.tags if each != tag))
        transaction.log(_event(stored, EventType.JOB_VERSION_UNTAGGED, version=tag.version, tag=tag.name))
        transaction.send(CollectJob(job=job))

    _change(store, job, write)


def set_stability(store: Store, job: str, version: int, stable: bool) -> None:
    """Says whether a failed deployment may revert to this version."""

    def write(transaction: Transaction, stored: StoredJob) -> None:
        if version not in (numbers := _version_numbers(store, job)):
            raise tag_rules.no_version(stored.job.id, version, numbers)
        if (state := jobs.states(store, [job]).get(job)) is None:
            raise SeraiError(f'Job "{stored.job.id}" has not been evaluated yet: try again once it has.')
        marked = sorted({*state.stable_versions, version} if stable else {*state.stable_versions} - {version})
        transaction.expect_field(keys.versions(job), str(version))
        transaction.expect_revision(keys.JOB_STATES, job, state.revision)
        transaction.put(keys.JOB_STATES, {job: state.changed(stable_versions=tuple(marked[-STABLE_VERSIONS_KEPT:]))})
        invalidate_plans(transaction, job)
        transaction.log(_event(stored, EventType.JOB_STABILITY_SET, version=version, stable=stable))

    _change(store, job, write)


def _change(store: Store, job: str, write: Callable[[Transaction, StoredJob], None]) -> None:
    """Commits what `write` adds, provided that the job is not purged or collected meanwhile."""

    def attempt() -> None:
        if (stored := jobs.get(store, job)) is None or stored.purge:
            raise not_found("job", split_job_key(job)[1])
        transaction = Transaction()
        transaction.expect_revision(keys.JOBS, job, stored.revision)
        write(transaction, stored)
        commit(store, transaction)

    retry_on_conflict(attempt)


def _version_numbers(store: Store, job: str) -> list[int]:
    return [int(number) for number in store.call("HKEYS", keys.versions(job))]


def _write_tags(transaction: Transaction, job: str, old: VersionTags, new: tuple[VersionTag, ...]) -> None:
    transaction.expect_revision(keys.VERSION_TAGS, job, old.revision)
    if new:
        transaction.put(keys.VERSION_TAGS, {job: old.changed(tags=new)})
    else:
        transaction.call("HDEL", keys.VERSION_TAGS, job)


def _event(stored: StoredJob, kind: EventType, **data: object) -> Event:
    return Event(type=kind, namespace=stored.job.namespace, job_id=stored.job.id, data=data)
