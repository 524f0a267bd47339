"""The latest evaluations, and one evaluation."""

from itertools import islice

from fastapi import APIRouter, Response

from serai.cluster.paged import Span
from serai.model.evaluation import Evaluation
from serai.model.failure_text import failure_reasons
from serai.security.rules import READ_JOBS
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.replies import Json, allocation_page, event_row, reply
from serai_workers.api.http.rules import needs

LATEST = 100

router = APIRouter()

_LISTED = {"id", "status", "triggered_by", "created_at", "placed"}
_DETAILS = {"type", "priority", "job_version", "description", "previous_eval", "blocked_eval", "node_id", "modified_at"}


@router.get("/evaluations", dependencies=needs(READ_JOBS))
def latest_evaluations(backend: BackendDep) -> Response:
    newest_first = backend.cluster.evaluations_in("*", Span(reverse=True, expected=LATEST))
    return reply(evaluations=list(map(_row, islice(newest_first, LATEST))))


@router.get("/evaluation", dependencies=needs(READ_JOBS))
def one_evaluation(backend: BackendDep, evaluation: str, page: int = 1, sort: str = "") -> Response:
    found = backend.cluster.evaluation(evaluation)
    return reply(
        evaluation=_row(found) | found.model_dump(include=_DETAILS),
        woken_by=found.woken_by and event_row(found.woken_by),
        kept=[found.kept.describe(), *found.kept.reason_lines()] if found.kept else [],
        changes=list(found.changes.items()),
        failures=[
            {"group": group, "unplaced": failure.unplaced, "reasons": list(failure_reasons(failure))}
            for group, failure in found.failures.items()
        ],
        allocations=allocation_page(found.placements, page, sort),
    )


def _row(evaluation: Evaluation) -> Json:
    unplaced = sum(failure.unplaced for failure in evaluation.failures.values())
    return evaluation.model_dump(include=_LISTED) | {"job": evaluation.job_key, "unplaced": unplaced}
