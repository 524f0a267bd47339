"""The list of jobs, and one job."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response

from serai.explain.faults import without_unknown
from serai.model.evaluation import Evaluation
from serai.model.job import Job, TaskGroup
from serai.model.job_entry import JobEntry, JobHeader
from serai.model.stored_job import GroupSummary, JobState
from serai.security.rules import READ_JOBS, in_some_namespace
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.replies import Json, allocation_page, event_row, matching, natural_key, paged, reply
from serai_workers.api.http.rules import needs
from serai_workers.api.monitoring.reasons import unplaced
from serai_workers.api.statuses import DETAILED_JOB_STATUSES, detailed_job_status

HISTORY_LENGTH = 10

_ORDERS: dict[str, Callable[[JobEntry], Any]] = {
    "name": lambda entry: (natural_key(entry.job.id), entry.job.namespace),
    "status": lambda entry: (DETAILED_JOB_STATUSES.index(detailed_job_status(entry)), natural_key(entry.job.id)),
    "priority": lambda entry: -entry.job.priority,
    "submitted": lambda entry: -entry.job.submitted_at,
}

router = APIRouter()


@router.get("/jobs", dependencies=needs(in_some_namespace("list-jobs", "read-job")))
def list_jobs(backend: BackendDep, q: str = "", status: str = "", sort: str = "status", page: int = 1) -> Response:
    every = backend.cluster.job_entries()
    matched = matching(q, every, lambda entry: f"{entry.key} {entry.job.type} {entry.job.pool}")
    counts = Counter(map(detailed_job_status, matched))
    chosen = [entry for entry in matched if detailed_job_status(entry) == status] if status else matched
    return reply(
        all=len(every),
        statuses=[(name, counts[name]) for name in DETAILED_JOB_STATUSES if counts[name]],
        jobs=paged(sorted(chosen, key=_ORDERS.get(sort, _ORDERS["status"])), page, _row),
    )


@router.get("/job", dependencies=needs(READ_JOBS))
def one_job(backend: BackendDep, job: str, page: int = 1) -> Response:
    details = backend.cluster.job_details(job)
    stored, state = details.stored, details.state
    blocked = next((each for each in details.evaluations if each.id == state.blocked_eval), None)
    return reply(
        job=_row(JobEntry(job, JobHeader.of(stored), state, blocked)),
        datacenters=stored.job.datacenters,
        parent=stored.parent_id and f"{stored.job.namespace}/{stored.parent_id}",
        children=details.child_count,
        groups=[_group(stored.job, group, state) for group in stored.job.groups],
        deployment=details.deployment and without_unknown(details.deployment, details.allocations),
        allocations=allocation_page(details.allocations, page),
        evaluations=[_evaluation(each) for each in reversed(details.evaluations[-HISTORY_LENGTH:])],
        versions=[
            {
                "version": each.version,
                "at": each.submitted_at,
                "by": each.submitted_by,
                "stable": each.version in state.stable_versions,
            }
            for each in reversed(details.versions[-HISTORY_LENGTH:])
        ],
    )


def _row(entry: JobEntry) -> Json:
    groups = entry.state.summary.values()
    return {name: value for name, value in entry.job._asdict().items() if name != "after"} | {
        "job": entry.key,
        "status": detailed_job_status(entry),
        "counts": {name: sum(getattr(group, name) for group in groups) for name in GroupSummary.model_fields},
    }


def _group(job: Job, group: TaskGroup, state: JobState) -> Json:
    constraints = [*job.constraints, *group.constraints, *(each for task in group.tasks for each in task.constraints)]
    return {
        "name": group.name,
        "count": None if job.type in ("system", "sysbatch") else group.count,
        "counts": state.summary.get(group.name, GroupSummary()),
        "tasks": [{"name": task.name, "driver": task.driver} for task in group.tasks],
        "constraints": list(dict.fromkeys((str(each).strip(), each.implied_by) for each in constraints)),
    }


def _evaluation(evaluation: Evaluation) -> Json:
    return evaluation.model_dump(include={"id", "status", "triggered_by", "created_at", "placed"}) | {
        "unplaced": unplaced(evaluation),
        "woken_by": evaluation.woken_by and event_row(evaluation.woken_by),
    }
