"""Reads everything about a job that an evaluation needs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.stored_job import JobState, StoredJob
from serai.model.volume import VolumeClaim
from serai.scheduling.plan import JobView, versions_in_use
from serai.scheduling.result import JobEvaluations, batch_has_finished
from serai.store.jobs import allocations
from serai.store.redis import keys
from serai.store.redis.connection import Command, Store
from serai.store.redis.failures import UnreadableError
from serai.store.redis.parsing import R, parse_one
from serai.store.volumes import claims


@dataclass(frozen=True)
class JobSnapshot:
    """A job with its allocations and evaluations, as they were while its plan token was `token`."""

    key: str
    token: str
    view: JobView
    evaluations: JobEvaluations


def _raise(job: str, error: UnreadableError) -> None:
    raise error


def marks(jobs: Sequence[str]) -> list[Command]:
    """The commands that read the jobs' plan tokens, and then how many allocations each has."""
    return [("HMGET", keys.PLAN_TOKENS, *jobs), *(("SCARD", keys.job_allocations(job)) for job in jobs)]


def load(
    store: Store,
    jobs: Sequence[str],
    on_unreadable: Callable[[str, UnreadableError], None] = _raise,
    only: Mapping[str, Collection[str]] | None = None,
) -> dict[str, JobSnapshot]:
    """Returns a snapshot of each of the jobs that exists, in two round trips however many they are.

    A job that has a record which cannot be read is left out whole, since a plan made without it would be wrong.
    For a job in `only`, just those allocations are read.
    """
    if not jobs:
        return {}
    # The token is read first: if it still holds at the commit, nothing read after it was changed by another plan.
    commands: list[Command] = [("HMGET", table, *jobs) for table in (keys.PLAN_TOKENS, keys.JOBS, keys.JOB_STATES)]
    commands += [("ZRANGE", keys.pending_evaluations(job), 0, -1) for job in jobs]
    only = only or {}
    commands += [("SMEMBERS", keys.job_allocations(job)) for job in jobs if job not in only]
    tokens, job_texts, state_texts, *lists, any_claim = store.batch([*commands, ("EXISTS", keys.VOLUME_CLAIMS)])
    pending_ids, members = lists[: len(jobs)], iter(lists[len(jobs) :])
    allocation_ids = [only[job] if job in only else next(members) for job in jobs]
    states: dict[str, JobState] = {}
    current: dict[str, StoredJob] = {}
    for job, text, state_text in zip(jobs, job_texts, state_texts, strict=True):
        try:
            states[job] = parse_one(JobState, keys.JOB_STATES, job, state_text) if state_text else _NO_STATE
            if text is not None:
                current[job] = parse_one(StoredJob, keys.JOBS, job, text)
        except UnreadableError as error:
            on_unreadable(job, error)

    every_allocation = [name for names in allocation_ids for name in names]
    every_evaluation = [name for names in pending_ids for name in names]
    evaluation_texts, deployment_texts, planned_texts, reported_texts, *version_texts = store.fields(
        (keys.EVALUATIONS, every_evaluation + [state.blocked_eval for state in states.values() if state.blocked_eval]),
        (keys.DEPLOYMENTS, [state.deployment_id for state in states.values() if state.deployment_id]),
        (keys.ALLOCATIONS, every_allocation),
        (keys.ALLOCATION_STATES, every_allocation),
        *((keys.versions(job), [str(stored.version)]) for job, stored in current.items()),
    )
    allocation_texts = allocations.joined(planned_texts, reported_texts)
    copies = dict(zip(current, version_texts, strict=True))

    snapshots = {}
    for job, token, text, pending, owned in zip(jobs, tokens, job_texts, pending_ids, allocation_ids, strict=True):
        if job not in current:
            continue
        stored, state = current[job], states[job]
        try:
            # Runners read the current version from this copy, so nothing could start without it.
            for number, copy in copies[job].items():
                if copy != text:
                    parse_one(StoredJob, keys.versions(job), number, copy)
            own = allocations.in_order(_read(Allocation, keys.ALLOCATIONS, allocation_texts, owned))
            waiting = list(_read(Evaluation, keys.EVALUATIONS, evaluation_texts, pending))
            blocked = next(_read(Evaluation, keys.EVALUATIONS, evaluation_texts, [state.blocked_eval]), None)
            evaluations = JobEvaluations(state, waiting, blocked)
            view = JobView(
                stored=stored,
                allocations=own,
                versions=_older_versions(store, stored, versions_in_use(own).union(state.stable_versions[-2:])),
                deployment=next(_read(Deployment, keys.DEPLOYMENTS, deployment_texts, [state.deployment_id]), None),
                stable_versions=state.stable_versions,
                finished=batch_has_finished(stored, evaluations),
                volume_claims=_claims(store, stored, own) if any_claim else (),
            )
        except UnreadableError as error:
            on_unreadable(job, error)
        else:
            snapshots[job] = JobSnapshot(job, token or "", view, evaluations)
    return snapshots


def _read(kind: type[R], table: str, texts: Mapping[str, str], names: Iterable[str]) -> Iterator[R]:
    return (parse_one(kind, table, name, texts[name]) for name in names if name in texts)


def _claims(store: Store, stored: StoredJob, own: Sequence[Allocation]) -> list[VolumeClaim]:
    """Only a job that has or has had a volume pays for the trip."""
    if not (any(group.volumes for group in stored.job.groups) or any(each.claim.volumes for each in own)):
        return []
    return claims.for_planning(store, claims.ids_of_job(store, stored.key))


def _older_versions(store: Store, current: StoredJob, numbers: set[int]) -> dict[int, StoredJob]:
    table, names = keys.versions(current.key), [str(number) for number in numbers - {current.version}]
    found = _read(StoredJob, table, store.fields((table, names))[0], names) if names else ()
    return {version.version: version for version in found}


_NO_STATE = JobState()
