"""Deployments."""

from pydantic import Field

from serai.cluster.deployments import SET_HEALTH
from serai.model.deployment import Deployment
from serai.model.problem import SeraiError
from serai.security.rules import READ_JOBS, in_some_namespace
from serai_workers.api.backend import BackendDep
from serai_workers.api.http.bodies import RequestBody, check_same_id
from serai_workers.api.http.paging import Page, age_or_id, page_in_order, span_of
from serai_workers.api.http.queries import ListQuery
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import allocations, deployments
from serai_workers.api.shapes.common import Json

routes = Routes("Deployments")


class DeploymentRequest(RequestBody):
    deployment_id: str = Field("", description="The path's ID, which Nomad's clients repeat here.")


class PromoteRequest(DeploymentRequest):
    all: bool = False
    groups: list[str] = Field(default_factory=list)


class PauseRequest(DeploymentRequest):
    pause: bool = Field(False, description="False resumes it.")


class HealthRequest(DeploymentRequest):
    healthy: list[str] = Field(default_factory=list, alias="HealthyAllocationIDs")
    unhealthy: list[str] = Field(default_factory=list, alias="UnhealthyAllocationIDs")


def _write_reply(changed: Deployment) -> Json:
    return {"EvalID": "", "EvalCreateIndex": 0, "DeploymentModifyIndex": changed.revision, "Index": changed.revision}


@routes.read("/deployments", READ_JOBS)
def list_deployments(client: ClientDep, backend: BackendDep, query: ListQuery) -> Page:
    found = backend.cluster.deployments_in(client.namespace, span_of(query, query.prefix))
    return page_in_order(found, age_or_id(query), query, deployments.deployment)


@routes.read("/deployment/{deployment_id}", READ_JOBS)
def read_deployment(client: ClientDep, deployment_id: str) -> Json:
    return deployments.deployment(client.deployment(deployment_id))


@routes.read("/deployment/allocations/{deployment_id}", READ_JOBS)
def list_deployment_allocations(client: ClientDep, deployment_id: str) -> list[Json]:
    found = client.deployment(deployment_id)
    of_job = client.in_namespace(found.namespace).allocations(found.job_id)
    return [allocations.stub(each) for each in of_job if each.deployment_id == found.id]


@routes.write("/deployment/promote/{deployment_id}", in_some_namespace("promote-deployment"))
def promote_deployment(client: ClientDep, deployment_id: str, body: PromoteRequest) -> Json:
    check_same_id("deployment", deployment_id, body.deployment_id)
    if not body.all and not body.groups:
        raise SeraiError('Say which canaries to promote: "All": true, or "Groups".')
    return _write_reply(client.promote_deployment(deployment_id, () if body.all else body.groups))


@routes.write("/deployment/pause/{deployment_id}", in_some_namespace("pause-deployment"))
def pause_deployment(client: ClientDep, deployment_id: str, body: PauseRequest) -> Json:
    check_same_id("deployment", deployment_id, body.deployment_id)
    return _write_reply((client.pause_deployment if body.pause else client.resume_deployment)(deployment_id))


@routes.write("/deployment/fail/{deployment_id}", in_some_namespace("fail-deployment"))
def fail_deployment(client: ClientDep, deployment_id: str, body: DeploymentRequest | None = None) -> Json:
    check_same_id("deployment", deployment_id, body.deployment_id if body else "")
    return _write_reply(client.fail_deployment(deployment_id))


@routes.write("/deployment/allocation-health/{deployment_id}", SET_HEALTH)
def set_allocation_health(backend: BackendDep, deployment_id: str, body: HealthRequest) -> Json:
    """Gives allocations their verdict, as a group with `health_check = "manual"` needs."""
    check_same_id("deployment", deployment_id, body.deployment_id)
    verdicts = dict.fromkeys(body.healthy, True) | dict.fromkeys(body.unhealthy, False)
    if not verdicts or not set(body.healthy).isdisjoint(body.unhealthy):
        raise SeraiError('Name each allocation in either "HealthyAllocationIDs" or "UnhealthyAllocationIDs".')
    return _write_reply(backend.cluster.set_allocation_health(deployment_id, verdicts))
