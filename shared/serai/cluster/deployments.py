"""Reading and steering deployments."""

from collections.abc import Callable, Collection

from serai.cluster.base import OperationsBase, operation, query
from serai.model.deployment import Deployment
from serai.model.problem import not_found
from serai.scheduling.reconcile import deployment_requests
from serai.security.rights import Capability
from serai.security.rules import READ_JOBS, in_some_namespace
from serai.store.jobs import deployments
from serai.store.redis import keys

SET_HEALTH = in_some_namespace("set-alloc-health-deployment")


class DeploymentOperations(OperationsBase):
    @query(READ_JOBS)
    def deployments(self, namespace: str) -> list[Deployment]:
        shown = self._namespace_filter(namespace, "read-job")
        return [each for each in deployments.load(self._store, None) if shown(each.namespace)]

    @query(READ_JOBS)
    def job_deployments(self, job: str) -> list[Deployment]:
        self._require_on_job(job, "read-job")
        return deployments.load(self._store, job)

    @query(READ_JOBS)
    def deployment(self, deployment_id: str) -> Deployment:
        return self._deployment(deployment_id, "read-job")

    @operation(in_some_namespace("promote-deployment"))
    def promote_deployment(self, deployment_id: str, groups: Collection[str] = ()) -> Deployment:
        return self._steer(deployment_id, "promote-deployment", lambda old: deployment_requests.promote(old, groups))

    @operation(in_some_namespace("pause-deployment"))
    def pause_deployment(self, deployment_id: str, paused: bool) -> Deployment:
        change = deployment_requests.pause if paused else deployment_requests.resume
        return self._steer(deployment_id, "pause-deployment", change)

    @operation(in_some_namespace("fail-deployment"))
    def fail_deployment(self, deployment_id: str) -> Deployment:
        return self._steer(deployment_id, "fail-deployment", deployment_requests.fail)

    @operation(SET_HEALTH, repeatable=True)
    def set_allocation_health(self, deployment_id: str, verdicts: dict[str, bool]) -> Deployment:
        """`verdicts` says, by allocation ID, which are healthy. Each must be one of the deployment's."""
        found = self._deployment(deployment_id, "set-alloc-health-deployment")
        deployments.set_health(self._store, found, verdicts)
        return found

    def _deployment(self, deployment_id: str, capability: Capability) -> Deployment:
        found = deployments.get(self._store, self._full_id(keys.DEPLOYMENTS, "deployment", deployment_id, Deployment))
        if found is None:
            raise not_found("deployment", deployment_id)
        self._require_on_record("deployment", found.namespace, capability)
        return found

    def _steer(
        self, deployment_id: str, capability: Capability, change: Callable[[Deployment], Deployment]
    ) -> Deployment:
        return deployments.update(self._store, self._deployment(deployment_id, capability).id, change)
