"""For each long list: how it is sorted, and which events add to it."""

from collections.abc import Callable, Collection, Iterable, Iterator

from serai.events.catalogue import EventType
from serai.model.event import Event
from serai.model.record import Value, job_key
from serai.store.jobs.change_feed import allocations_named
from serai.store.lists.listing import Entry, Source
from serai.store.redis import keys
from serai.store.redis.connection import FIELDS_PER_COMMAND, Store

NamedBy = Callable[[Store, list[Event]], Iterable[str] | None]

# Each of these can come with a pending evaluation, which has no event of its own.
_MAY_QUEUE = ("job-", "allocations-", EventType.ALLOCATION_STOP_REQUESTED)


class _Birth(Value):
    namespace: str = "default"
    created_at: float = 0


def age_key(created_at: float, name: str) -> str:
    return f"{created_at:017.6f}.{name}"


def namespaced_key(namespace: str, name: str) -> str:
    return f"{namespace}.{name}"


def by_id(source: Source) -> Source:
    """The same table, sorted by name. That takes no reading of records."""
    return source._replace(describe=lambda store, names: [Entry(name, name) for name in names])


def _by_age(birth: _Birth, name: str) -> str:
    return age_key(birth.created_at, name)


def _by_namespace(birth: _Birth, name: str) -> str:
    return namespaced_key(birth.namespace, name)


def _source(table: str, key: Callable[[_Birth, str], str], named_by: NamedBy) -> Source:
    def describe(store: Store, names: Collection[str]) -> Iterator[Entry]:
        listed = list(names)
        for start in range(0, len(listed), FIELDS_PER_COMMAND):
            for name, text in store.fields((table, listed[start : start + FIELDS_PER_COMMAND]))[0].items():
                try:
                    birth = _Birth.model_validate_json(text)
                except ValueError:
                    continue
                yield Entry(key(birth, name), name, birth.namespace)

    return Source(table, describe, named_by)


def _allocations_placed(store: Store, events: list[Event]) -> Iterable[str]:
    return (name for event in events if event.type == EventType.ALLOCATIONS_PLACED for name in allocations_named(event))


def _evaluations_made(store: Store, events: list[Event]) -> Iterable[str]:
    jobs = {job_key(event.namespace, event.job_id) for event in events if event.type.startswith(_MAY_QUEUE)}
    pending = store.batch(("ZRANGE", keys.pending_evaluations(job), 0, -1) for job in jobs)
    finished = (event.data.get("evaluation") for event in events if event.type.startswith("evaluation-"))
    return [*filter(None, finished), *(name for names in pending for name in names)]


def _deployments_written(store: Store, events: list[Event]) -> Iterable[str]:
    return filter(
        None, (event.data.get("deployment") for event in events if event.type == EventType.DEPLOYMENT_UPDATED)
    )


def _jobs_written(store: Store, events: list[Event]) -> Iterable[str]:
    written = (EventType.JOB_REGISTERED, EventType.JOB_STOPPED)
    return (job_key(event.namespace, event.job_id) for event in events if event.type in written)


def _unknown_after(kind: str) -> NamedBy:
    """For a table that only an event of this kind adds to, without naming what."""
    return lambda store, events: None if any(event.type.startswith(kind) for event in events) else ()


def _describe_by_name(store: Store, names: Collection[str]) -> Iterator[Entry]:
    """For a table whose names are a namespace, a slash and the rest."""
    for name in names:
        namespace, _, rest = name.partition("/")
        yield Entry(namespaced_key(namespace, rest), name, namespace)


ALLOCATIONS = _source(keys.ALLOCATIONS, _by_age, _allocations_placed)
EVALUATIONS = _source(keys.EVALUATIONS, _by_age, _evaluations_made)
DEPLOYMENTS = _source(keys.DEPLOYMENTS, _by_age, _deployments_written)
JOBS = Source(keys.JOBS, _describe_by_name, _jobs_written)
VOLUMES = _source(keys.VOLUMES, _by_namespace, _unknown_after(EventType.VOLUME_APPLIED))
VOLUME_CLAIMS = _source(keys.VOLUME_CLAIMS, _by_namespace, _unknown_after(EventType.ALLOCATIONS_PLACED))
ACL_TOKENS = _source(keys.ACL_TOKENS, _by_age, _unknown_after("acl-"))
# A variable's change is not logged, so each page compares the names.
VARIABLES = Source(keys.VARIABLES, _describe_by_name, lambda store, events: None)
