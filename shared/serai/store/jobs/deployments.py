"""Reads and writes deployments. Operators change one through `update`, and all else that happens to it is in a plan."""

import time
from collections.abc import Callable, Mapping

from serai.events.catalogue import EventType
from serai.model.deployment import Deployment
from serai.model.event import Event
from serai.model.problem import NotFoundError, SeraiError
from serai.store.jobs import allocations
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict


def get(store: Store, deployment_id: str) -> Deployment | None:
    return store.record(Deployment, keys.DEPLOYMENTS, deployment_id)


def load(store: Store, job: str | None = None) -> list[Deployment]:
    """The deployments of one job, or of all, oldest first."""
    names = None if job is None else store.call("ZRANGE", keys.job_deployments(job), 0, -1)
    return sorted(store.records(Deployment, keys.DEPLOYMENTS, names).values(), key=lambda found: found.created_at)


def write(transaction: Transaction, deployment: Deployment) -> None:
    transaction.put(keys.DEPLOYMENTS, {deployment.id: deployment})
    transaction.add_at_revision(keys.job_deployments(deployment.job_key), deployment.id, only_new=True)
    transaction.log(
        Event(
            type=EventType.DEPLOYMENT_UPDATED,
            namespace=deployment.namespace,
            job_id=deployment.job_id,
            data={"deployment": deployment.id, "status": deployment.status},
        )
    )


def update(store: Store, deployment_id: str, change: Callable[[Deployment], Deployment]) -> Deployment:
    """Stores `change(deployment)`, and has its job evaluated."""

    def attempt() -> Deployment:
        old = get(store, deployment_id)
        if old is None:
            raise NotFoundError(f'No deployment has the ID "{deployment_id}".')
        new, transaction = change(old).changed(modified_at=time.time()), Transaction()
        transaction.expect_revision(keys.DEPLOYMENTS, old.id, old.revision)
        write(transaction, new)
        allocations.invalidate_plans(transaction, old.job_key)
        commit(store, transaction)
        return new

    return retry_on_conflict(attempt)


def set_health(store: Store, deployment: Deployment, verdicts: Mapping[str, bool]) -> None:
    """Gives allocations of a deployment that has not ended their verdict, and leaves what their runners reported."""
    if not deployment.active:
        raise SeraiError(f'Deployment "{deployment.id[:8]}" takes no verdicts: its status is "{deployment.status}".')

    def attempt() -> None:
        found = {each.id: each for each in allocations.load(store, verdicts) if each.deployment_id == deployment.id}
        if stranger := next((name for name in verdicts if name not in found), None):
            raise SeraiError(f'Deployment "{deployment.id[:8]}" has no allocation with the ID "{stranger[:36]}".')
        transaction, now = Transaction(), time.time()
        for name, each in found.items():
            state = each.state.changed(
                healthy=verdicts[name], health_version=each.job_version, healthy_at=now, modified_at=now
            )
            transaction.expect_revision(keys.ALLOCATIONS, name, each.revision)
            transaction.expect_revision(keys.ALLOCATION_STATES, name, each.state.revision)
            transaction.put(keys.ALLOCATION_STATES, {name: state})
            data = {"allocation": name, "status": state.status, "healthy": state.healthy}
            where = each.model_dump(include={"node", "node_id", "namespace", "job_id"})
            transaction.log(Event(type=EventType.ALLOCATION_REPORTED, data=data, **where))
        allocations.invalidate_plans(transaction, deployment.job_key)
        commit(store, transaction)

    retry_on_conflict(attempt)
