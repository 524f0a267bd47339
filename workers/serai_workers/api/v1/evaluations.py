"""Evaluations."""

from collections.abc import Iterator

from pydantic import Field

from serai.cluster.paged import Span
from serai.model.evaluation import Evaluation
from serai.model.problem import SeraiError
from serai.security.rules import MANAGER, READ_JOBS
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.filters.matching import Filter
from serai_workers.api.http.bodies import RequestBody
from serai_workers.api.http.paging import Page, age_or_id, page, page_in_order, span_of
from serai_workers.api.http.queries import ListQuery, PrefixQuery, ReadQuery
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import allocations, evaluations
from serai_workers.api.shapes.common import Json

routes = Routes("Evaluations")


class EvaluationListQuery(ListQuery):
    job: str = Field("", description="Only those of this job.")
    status: str = Field("", description="Only those with this status.")


class EvaluationQuery(ReadQuery):
    related: bool = Field(False, description="Include those that it follows from and leads to.")


class DeleteRequest(RequestBody):
    eval_ids: list[str] = Field(default_factory=list, alias="EvalIDs")
    filter: str = Field("", description="Those that match, in every namespace.")


def _matching(backend: Backend, namespace: str, prefix: str, wanted: Filter | None) -> Iterator[Evaluation]:
    found = backend.cluster.evaluations_in(namespace, Span(prefix=prefix))
    return (each for each in found if not wanted or wanted.matches(evaluations.evaluation(each)))


@routes.read("/evaluations/count", READ_JOBS)
def count_evaluations(client: ClientDep, backend: BackendDep, query: PrefixQuery) -> Json:
    return {"Count": sum(1 for _ in _matching(backend, client.namespace, query.prefix, query.new_filter()))}


@routes.delete("/evaluations", MANAGER)
def delete_evaluations(backend: BackendDep, body: DeleteRequest) -> Json:
    """A pending one can go only while placement is paused, and a blocked one never."""
    if bool(body.eval_ids) == bool(body.filter):
        raise SeraiError('Give either "EvalIDs" or "Filter".')
    names = body.eval_ids or [each.id for each in _matching(backend, "*", "", Filter(body.filter))]
    return {"Count": backend.cluster.delete_evaluations(names), "Index": backend.cluster.index()}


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
