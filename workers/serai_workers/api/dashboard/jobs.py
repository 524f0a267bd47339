"""The list of jobs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fastapi import APIRouter, Response

from serai.model.job_entry import JobEntry
from serai.model.stored_job import GroupSummary
from serai.security.rules import in_some_namespace
from serai.security.visibility import reads_job
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.dashboard.replies import Json, matching, natural_key, ordered, paged, reply
from serai_workers.api.dashboard.timeline import rollbacks
from serai_workers.api.http.rules import needs
from serai_workers.api.statuses import DETAILED_JOB_STATUSES, detailed_job_status

# A column of figures starts with its largest.
_ORDERS: dict[str, Callable[[JobEntry], Any]] = {
    "name": lambda entry: (natural_key(entry.job.id), entry.job.namespace),
    "status": lambda entry: (DETAILED_JOB_STATUSES.index(detailed_job_status(entry)), natural_key(entry.job.id)),
    "priority": lambda entry: -entry.job.priority,
    "submitted": lambda entry: -entry.job.submitted_at,
}
_FACETS: dict[str, Callable[[JobEntry], str]] = {
    "namespace": lambda entry: entry.job.namespace,
    "type": lambda entry: entry.job.type,
    "pool": lambda entry: entry.job.pool,
    "status": detailed_job_status,
}

router = APIRouter()


@router.get("/jobs", dependencies=needs(in_some_namespace("list-jobs", "read-job")))
def list_jobs(
    backend: BackendDep,
    q: str = "",
    namespace: str = "",
    type: str = "",
    pool: str = "",
    status: str = "",
    parent: str = "",
    outcome: str = "",
    sort: str = "status",
    page: int = 1,
) -> Response:
    """`q` matches parts of words. The other filters match exactly."""
    every = backend.cluster.job_entries()
    related = [each for each in every if parent in ("", each.job.parent) and outcome in ("", each.state.outcome)]
    matched = matching(q, related, lambda entry: f"{entry.key} {entry.job.type} {entry.job.pool}")
    wanted = {"namespace": namespace, "type": type, "pool": pool, "status": status}
    # What each value would leave, given the other filters.
    counts = {name: Counter(map(value, _having(matched, wanted | {name: ""}))) for name, value in _FACETS.items()}
    return reply(
        all=len(every),
        namespaces=sorted(counts["namespace"].items()),
        types=sorted(counts["type"].items()),
        pools=sorted(counts["pool"].items()),
        statuses=[(name, counts["status"][name]) for name in DETAILED_JOB_STATUSES if counts["status"][name]],
        jobs=paged(
            ordered(_having(matched, wanted), sort, _ORDERS, "status"),
            page,
            lambda entry: job_row(entry) | {"setback": _setback(backend, entry)},
        ),
    )


def _having(entries: Sequence[JobEntry], wanted: Mapping[str, str]) -> Sequence[JobEntry]:
    for name, value in wanted.items():
        entries = [each for each in entries if _FACETS[name](each) == value] if value else entries
    return entries


def job_row(entry: JobEntry) -> Json:
    groups = entry.state.summary.values()
    return {name: value for name, value in entry.job._asdict().items() if name != "after"} | {
        "job": entry.key,
        "status": detailed_job_status(entry),
        "outcome": entry.state.outcome,
        "counts": {name: sum(getattr(group, name) for group in groups) for name in GroupSummary.model_fields},
    }


def _setback(backend: Backend, entry: JobEntry) -> str:
    """What its status does not tell: that its version failed to deploy, or was made by a rollback."""
    version, state = entry.job.version, entry.state
    went_well = {version, max(version - 1, 0)}.issubset(state.stable_versions)
    if went_well or entry.job.stop or not state.deployment_id or not reads_job(backend.caller.rights, entry.key):
        return ""
    failed = [each for each in backend.cluster.job_deployments(entry.key) if each.status == "failed"]
    if any(each.job_version == version for each in failed):
        return "deployment failed"
    reverted = any(each.job_version == version - 1 and each.reverted_to is not None for each in failed)
    return "rolled back" if reverted and version in rollbacks(backend.cluster.versions(entry.key), failed) else ""
