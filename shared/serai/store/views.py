"""Reading everything about a job that an evaluation needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.stored_job import JobState, StoredJob
from serai.scheduling.plan import JobView, versions_in_use
from serai.scheduling.settle import Standing
from serai.store import allocations, keys
from serai.store.connection import Command, Store, parse


@dataclass(frozen=True)
class Case:
    """A job as it stood while its plan token had this value."""

    key: str
    token: str
    view: JobView
    standing: Standing


def load(store: Store, jobs: Sequence[str]) -> dict[str, Case]:
    """Those of the jobs that exist. Two round trips, however many they are."""
    if not jobs:
        return {}
    # The token is read first: if it still holds at the commit, nothing read after it was changed by another plan.
    commands: list[Command] = [("HMGET", table, *jobs) for table in (keys.PLAN_TOKENS, keys.JOBS, keys.JOB_STATES)]
    commands += [("ZRANGE", keys.pending_evaluations(job), 0, -1) for job in jobs]
    commands += [("SMEMBERS", keys.job_allocations(job)) for job in jobs]
    tokens, job_texts, state_texts, *lists = store.batch(commands)
    pending_ids, allocation_ids = lists[: len(jobs)], lists[len(jobs) :]
    states = [JobState.model_validate_json(text) if text else _NO_STATE for text in state_texts]

    every_allocation = [name for names in allocation_ids for name in names]
    every_evaluation = [name for names in pending_ids for name in names]
    evaluation_texts, deployment_texts, *halves = store.fields(
        (keys.EVALUATIONS, every_evaluation + [state.blocked_eval for state in states if state.blocked_eval]),
        (keys.DEPLOYMENTS, [state.deployment_id for state in states if state.deployment_id]),
        (keys.ALLOCATIONS, every_allocation),
        (keys.ALLOCATION_STATES, every_allocation),
    )
    evaluations, deployments = parse(Evaluation, evaluation_texts), parse(Deployment, deployment_texts)
    allocated = allocations.join(*halves)

    cases = {}
    for job, token, text, state, pending, owned in zip(
        jobs, tokens, job_texts, states, pending_ids, allocation_ids, strict=True
    ):
        if text is None:
            continue
        stored = StoredJob.model_validate_json(text)
        own = allocations.in_order(allocated[name] for name in owned if name in allocated)
        older = versions_in_use(own).union(state.stable_versions[-2:])
        older.discard(stored.version)
        versions = store.records(StoredJob, keys.versions(job), map(str, older)).values() if older else ()
        view = JobView(
            stored=stored,
            allocations=own,
            versions={version.version: version for version in versions},
            deployment=deployments.get(state.deployment_id),
            stable_versions=state.stable_versions,
        )
        waiting = [evaluations[name] for name in pending if name in evaluations]
        cases[job] = Case(job, token or "", view, Standing(state, waiting, evaluations.get(state.blocked_eval)))
    return cases


_NO_STATE = JobState()
