"""One job, and the difference between two of its versions."""

from collections.abc import Mapping, Sequence

from fastapi import APIRouter, Response

from serai.cluster.results import JobDetails
from serai.explain.faults import without_unknown
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.job import TaskGroup
from serai.model.job_entry import JobEntry, JobHeader
from serai.model.problem import NotFoundError
from serai.model.stored_job import GroupSummary, StoredJob
from serai.security.rights import Rights
from serai.security.rules import READ_JOBS
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.dashboard.actions import offers
from serai_workers.api.dashboard.jobs import job_row
from serai_workers.api.dashboard.replies import Json, allocation_page, event_row, paged, reply
from serai_workers.api.dashboard.timeline import rollbacks, timeline
from serai_workers.api.dashboard.version_diff import changed_fields, changed_lines
from serai_workers.api.http.rules import needs
from serai_workers.api.monitoring.reasons import unplaced

HISTORY_LENGTH = 10

router = APIRouter()


@router.get("/job", dependencies=needs(READ_JOBS))
def one_job(backend: BackendDep, job: str, page: int = 1, sort: str = "", timelinepage: int = 1) -> Response:
    details, rights = backend.cluster.job_details(job), backend.caller.rights
    stored, state, deployment = details.stored, details.state, details.deployment
    deployments = backend.cluster.job_deployments(job)
    reverts = rollbacks(details.versions, deployments)
    tags = {each.version: each.name for each in backend.cluster.version_tags(job)}
    blocked = next((each for each in details.evaluations if each.id == state.blocked_eval), None)
    entries = timeline(details.versions, deployments, details.evaluations, details.allocations)
    setback = "deployment failed" * any(d.job_version == stored.version and d.status == "failed" for d in deployments)
    return reply(
        job=job_row(JobEntry(job, JobHeader.of(stored), state, blocked))
        | {"setback": setback or "rolled back" * (stored.version in reverts)},
        actions=offers.for_job(rights, stored, state),
        lacks=any(task.needs for each in details.allocations if each.live for task in each.state.tasks.values()),
        datacenters=stored.job.datacenters,
        children=details.child_count,
        rollback_to=reverts[stored.version].reverted_to if stored.version in reverts else None,
        groups=[_group(rights, details, group) for group in stored.job.groups],
        deployment=deployment
        and without_unknown(deployment, details.allocations).model_dump()
        | {"actions": offers.for_deployment(rights, deployment)},
        allocations=allocation_page(details.allocations, page, sort),
        timeline=paged(entries, timelinepage, dict, HISTORY_LENGTH),
        evaluations=[_evaluation(each) for each in reversed(details.evaluations[-HISTORY_LENGTH:])],
        versions=[
            _version(rights, details, each, deployments, reverts) | {"tag": tags.get(each.version)}
            for each in reversed(details.versions)
        ],
    )


@router.get("/diff", dependencies=needs(READ_JOBS))
def diff(backend: BackendDep, job: str, old: int, new: int, page: int = 1) -> Response:
    """What differs, with its values, as `serai job history -p` shows it. A page asks only when its reader does."""
    fields = list(changed_fields(_stored_version(backend, job, old), _stored_version(backend, job, new)))
    return reply(
        fields=paged(
            fields,
            page,
            lambda each: {"place": each.place, "name": each.name, "effect": each.effect, "lines": changed_lines(each)},
        )
    )


def _stored_version(backend: Backend, job: str, version: int) -> StoredJob:
    if (found := backend.cluster.job_version(job, version)) is None:
        raise NotFoundError(f"Version {version} is not kept.")
    return found


def _group(rights: Rights, details: JobDetails, group: TaskGroup) -> Json:
    job = details.stored.job
    constraints = [*job.constraints, *group.constraints, *(each for task in group.tasks for each in task.constraints)]
    return {
        "name": group.name,
        "count": None if job.is_system else group.count,
        "counts": details.state.summary.get(group.name, GroupSummary()),
        "tasks": [{"name": task.name, "driver": task.driver} for task in group.tasks],
        "constraints": list(dict.fromkeys((str(each).strip(), each.implied_by) for each in constraints)),
        "actions": offers.for_group(rights, details.stored, group.name, group.count),
    }


def _version(
    rights: Rights,
    details: JobDetails,
    stored: StoredJob,
    deployments: Sequence[Deployment],
    reverts: Mapping[int, Deployment],
) -> Json:
    version = stored.version
    return {
        "version": version,
        "at": stored.submitted_at,
        "by": stored.submitted_by,
        "stable": version in details.state.stable_versions,
        "stop": stored.stop,
        "failed": any(each.job_version == version and each.status == "failed" for each in deployments),
        "rollback_to": reverts[version].reverted_to if version in reverts else None,
        "actions": [] if stored.stop else offers.for_version(rights, details.stored, version),
    }


def _evaluation(evaluation: Evaluation) -> Json:
    return evaluation.model_dump(include={"id", "status", "triggered_by", "created_at", "placed"}) | {
        "unplaced": unplaced(evaluation),
        "woken_by": evaluation.woken_by and event_row(evaluation.woken_by),
    }
