"""Evaluations."""

from pydantic import Field

from serai.model.evaluation import Evaluation
from serai.security.rules import READ_JOBS
from serai_workers.api.backend import BackendDep
from serai_workers.api.http.paging import Page, age_or_id, page, page_in_order, span_of
from serai_workers.api.http.queries import ListQuery, ReadQuery
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import allocations, evaluations
from serai_workers.api.shapes.common import Json

routes = Routes("Evaluations")


class EvaluationListQuery(ListQuery):
    job: str = Field("", description="Only those of this job.")
    status: str = Field("", description="Only those with this status.")


class EvaluationQuery(ReadQuery):
    related: bool = Field(False, description="Include those that it follows from and leads to.")


@routes.read("/evaluations", READ_JOBS)
def list_evaluations(client: ClientDep, backend: BackendDep, query: EvaluationListQuery) -> Page:
    def wanted(each: Evaluation) -> bool:
        return query.job in ("", each.job_id) and query.status in ("", each.status) and each.id.startswith(query.prefix)

    if query.job and client.namespace != "*":
        return page(filter(wanted, client.evaluations(query.job)), age_or_id(query), query, evaluations.evaluation)
    found = backend.cluster.evaluations_in(client.namespace, span_of(query, query.prefix))
    return page_in_order(filter(wanted, found), age_or_id(query), query, evaluations.evaluation)


@routes.read("/evaluation/{eval_id}", READ_JOBS)
def read_evaluation(client: ClientDep, eval_id: str, query: EvaluationQuery) -> Json:
    found = client.evaluation(eval_id)
    shape = evaluations.evaluation(found)
    if query.related:
        chain = evaluations.related(found, client.in_namespace(found.namespace).evaluations(found.job_id))
        shape["RelatedEvals"] = [evaluations.evaluation(each) for each in chain]
    return shape


@routes.read("/evaluation/{eval_id}/allocations", READ_JOBS)
def list_evaluation_allocations(client: ClientDep, eval_id: str) -> list[Json]:
    return [allocations.stub(each) for each in client.evaluation(eval_id).placements]
