"""The first view: everything that needs attention, why jobs wait, and what would place them."""

import time
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from importlib import import_module

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from serai.cluster.troubles import MAX_CONCERNS
from serai.model import figures
from serai.model.chain import Attention, Concern
from serai.model.evaluation import Failure
from serai.model.job_entry import JobEntry
from serai.model.record import job_key
from serai.model.stored_job import JobState
from serai.security.rules import READ_JOBS, READ_NODES, READ_SOMETHING
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.dashboard.actions.for_concerns import for_concerns
from serai_workers.api.dashboard.replies import Json, event_row, figure, matching, paged, reply
from serai_workers.api.http.rules import needs
from serai_workers.api.monitoring.reasons import unplaced
from serai_workers.api.statuses import TROUBLED, detailed_job_status, detailed_node_status

CARDS_PER_PAGE = 10
LATEST_EVENTS = 8
MAX_RANKED = 100
MAX_REPLANNED = 1000
RESURVEY_S = 5
"""Some trouble comes with time alone, and changes nothing in the store."""

router = APIRouter()


async def attention_count(backend: Backend) -> int:
    """For the header of every view. While the store keeps changing, it is counted again only now and then."""
    return sum((await _attention(backend, exact=False)).counts.values())


async def _attention(backend: Backend, *, exact: bool) -> Attention:
    index = await run_in_threadpool(backend.cluster.index)
    fingerprint = (exact and index, time.time() // RESURVEY_S)
    work = partial(backend.cluster.attention, "*", MAX_CONCERNS)
    return await backend.dashboard.attention.get((backend.caller.key, exact), fingerprint, index, work)


@router.get("/waiting", dependencies=needs(READ_SOMETHING))
async def waiting(
    backend: BackendDep, q: str = "", namespace: str = "", kind: str = "", reason: str = "", page: int = 1
) -> Response:
    """The kind "blocked", or a reason, lists every blocked job: also those that wait for others, and each run."""
    attention = await _attention(backend, exact=True)
    return await run_in_threadpool(_first_view, backend, attention, q, namespace, kind, reason, page)


def _first_view(
    backend: Backend, attention: Attention, q: str, namespace: str, kind: str, reason: str, page: int
) -> Response:
    sees_nodes = READ_NODES.allows(backend.caller.rights)
    entries, nodes = backend.cluster.job_entries(), backend.cluster.nodes().values() if sees_nodes else ()
    blocked = {entry.key: _blocked_row(backend, entry) for entry in _blocked_in_wake_order(entries)}
    concerns = [each for each in attention.concerns if each.kind != "blocked" or _job_of(each) in blocked]
    found, waits = matching(q, concerns, _text_of), matching(q, list(blocked.values()), lambda row: row["job"])
    lists_blocked = bool(reason) or kind == "blocked"
    namespaces = Counter([row["namespace"] for row in waits] if lists_blocked else [each.namespace for each in found])
    found = [each for each in found if namespace in ("", each.namespace)]
    waits = [row for row in waits if namespace in ("", row["namespace"])]
    if lists_blocked:
        cards = paged([row for row in waits if reason in ("", row["reason"])], page, dict, CARDS_PER_PAGE)
    else:
        cards = paged([each for each in found if kind in ("", each.kind)], page, lambda each: each, CARDS_PER_PAGE)
        cards["rows"] = _concern_rows(backend, cards["rows"], blocked, entries)
    since = min((row["since"] for row in blocked.values()), default=None)
    kinds = Counter(each.kind for each in found)
    kinds["blocked"] = len(waits)
    return reply(
        concerns=sum(attention.counts.values()),
        critical=sum(each.severity == "critical" for each in concerns),
        jobs=len(entries),
        running=sum(entry.state.status == "running" for entry in entries if detailed_job_status(entry) not in TROUBLED),
        blocked=len(blocked),
        unplaced=sum(row["unplaced"] for row in blocked.values()),
        longest=since and figure(time.time() - since, figures.duration),
        reads_jobs=READ_JOBS.allows(backend.caller.rights),
        nodes=len(nodes) if sees_nodes else None,
        available=sum(node.available for node in nodes),
        faulty=sum(detailed_node_status(node) == "faulty" for node in nodes),
        matched=len(found),
        namespaces=sorted(each for each in namespaces.items() if each[0]),
        kinds=list((+kinds).items()),
        reasons=Counter(row["reason"] for row in waits).most_common(),
        cards=cards,
        events=[event_row(event) for event in reversed(backend.client.latest_events(LATEST_EVENTS))],
    )


@router.get("/troubles", dependencies=needs(READ_SOMETHING))
async def troubles(backend: BackendDep) -> Response:
    """The worst concern of each job that has one, which the list of jobs loads after its rows."""
    concerns = (await _attention(backend, exact=False)).concerns
    worst = {_job_of(each): each for each in reversed(concerns) if each.job_id}
    return reply(jobs={job: {"kind": each.kind, "severity": each.severity} for job, each in worst.items()})


@router.get("/why", dependencies=needs(READ_JOBS))
async def why(backend: BackendDep, job: str) -> Response:
    state, index = await run_in_threadpool(lambda: (backend.cluster.job_state(job), backend.cluster.index()))
    # Or the first answer would count the import as its own cost, and be reused for 20 times that.
    await run_in_threadpool(import_module, "serai.cluster.simulation")
    work = partial(backend.cluster.why, job, output=False)
    found = await backend.dashboard.explanations.get((backend.caller.key, job), _fingerprint(state), index, work)
    failures = {group.group: group.failure for group in found.groups if group.failure}
    return reply(
        why=found,
        needs=[str(each.need) for each in found.lacks],
        reason=state and backend.dashboard.reasons.learn({state.blocked_eval: failures}).get(state.blocked_eval),
    )


@router.get("/reasons", dependencies=needs(READ_JOBS))
async def reasons(backend: BackendDep, q: str = "", namespace: str = "") -> Response:
    """How many blocked jobs have each reason, once they have been planned afresh. `waiting` then knows them too."""
    index, entries = await run_in_threadpool(lambda: (backend.cluster.index(), backend.cluster.job_entries()))
    blocked = _blocked_in_wake_order(entries)
    # One that watches no node waits for other jobs.
    evaluations = {entry.key: entry.state.blocked_eval for entry in blocked if entry.state.watches}

    def plan() -> dict[str, dict[str, Failure]]:
        found = backend.cluster.current_failures(list(evaluations)[:MAX_REPLANNED])
        return {evaluations[key]: failures for key, failures in found.items()}

    await run_in_threadpool(import_module, "serai.cluster.simulation")
    plans = await backend.dashboard.failures.get(backend.caller.key, None, index, plan)
    backend.dashboard.reasons.learn(plans)
    shown = [each for each in matching(q, blocked, lambda entry: entry.key) if namespace in ("", each.job.namespace)]
    return reply(reasons=Counter(_blocked_row(backend, each)["reason"] for each in shown).most_common())


@router.get("/remedies", dependencies=needs(READ_JOBS))
async def remedies(backend: BackendDep) -> Response:
    index, entries = await run_in_threadpool(lambda: (backend.cluster.index(), backend.cluster.job_entries()))
    blocked = [entry.key for entry in _blocked_in_wake_order(entries)]
    work = partial(backend.cluster.remedies_for, blocked[:MAX_RANKED])
    found = await backend.dashboard.remedies.get(backend.caller.key, None, index, work)
    # A cached ranking may name jobs that have since been placed.
    is_blocked = set(blocked).__contains__
    current = [
        each.changed(unblocks=tuple(filter(is_blocked, each.unblocks)), helps=tuple(filter(is_blocked, each.helps)))
        for each in found.remedies
    ]
    return reply(remedies=[each for each in current if each.unblocks or each.helps], ranked=len(found.blocked))


def _fingerprint(state: JobState | None) -> Hashable:
    """A value that changes whenever the job changes in a way that outdates its explanation."""
    counts = state and tuple((each.queued, each.unknown) for each in state.summary.values())
    return state and (state.job_revision, state.blocked_eval, counts)


def _blocked_in_wake_order(entries: list[JobEntry]) -> list[JobEntry]:
    blocked = (entry for entry in entries if entry.blocked)
    return sorted(blocked, key=lambda entry: (-entry.job.priority, entry.state.blocked_since))


def _blocked_row(backend: Backend, entry: JobEntry) -> Json:
    assert entry.blocked
    return {
        "kind": "blocked",
        "job": entry.key,
        "namespace": entry.job.namespace,
        "type": entry.job.type,
        "priority": entry.job.priority,
        "since": entry.state.blocked_since,
        "unplaced": unplaced(entry.blocked),
        "placed": sum(group.starting + group.running for group in entry.state.summary.values()),
        "reason": backend.dashboard.reasons.of(entry.blocked),
    }


def _job_of(concern: Concern) -> str:
    return concern.job_id and job_key(concern.namespace, concern.job_id)


def _text_of(concern: Concern) -> str:
    return f"{_job_of(concern)} {concern.node} {concern.summary}"


def _concern_rows(
    backend: Backend, concerns: Sequence[Concern], blocked: Mapping[str, Json], entries: Sequence[JobEntry]
) -> list[Json]:
    shared = {_job_of(each) for each in concerns if each.alike}
    parents = {entry.key: entry.job.parent for entry in entries if entry.key in shared}
    return [
        each.model_dump()
        | {"job": _job_of(each), "parent": parents.get(_job_of(each)), "actions": actions}
        | (blocked[_job_of(each)] if each.kind == "blocked" else {})
        for each, actions in zip(concerns, for_concerns(backend, concerns), strict=True)
    ]
