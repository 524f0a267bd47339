"""The controls that go with each row of the first view."""

from collections.abc import Sequence
from contextlib import suppress

from serai.model.chain import Concern
from serai.model.problem import NotFoundError
from serai.model.record import job_key
from serai_workers.api.backend import Backend
from serai_workers.api.dashboard.actions import offers
from serai_workers.api.dashboard.actions.offers import Offer

_FAILURES = ("out-of-memory", "crash-loop", "cannot-start", "failed", "unhealthy", "deployment-failed", "kept")


def for_concerns(backend: Backend, concerns: Sequence[Concern]) -> list[list[Offer]]:
    deployment_ids = {each.deployment_id for each in concerns if each.deployment_id}
    draining = {each.node_id for each in concerns if each.kind == "drain"}
    records, rights = backend.cluster.records((), (), deployment_ids, draining, ()), backend.caller.rights

    def offered(concern: Concern) -> list[Offer]:
        if concern.kind == "parked":
            return offers.for_parked(rights, concern.item)
        if concern.kind == "drain" and (node := records.nodes.get(concern.node_id)):
            return offers.for_node(rights, node)
        found = []
        with suppress(NotFoundError):  # The job has been purged meanwhile.
            found = _after_failure(backend, concern) if concern.kind in _FAILURES and concern.job_id else []
        deployment = records.deployments.get(concern.deployment_id)
        return found + (offers.for_deployment(rights, deployment) if deployment else [])

    return [offered(each) for each in concerns]


def _after_failure(backend: Backend, concern: Concern) -> list[Offer]:
    """For batch work a retry, of all the runs that the concern stands for. Else a revert, if the version is new."""
    found, rights = backend.cluster.job(job_key(concern.namespace, concern.job_id)), backend.caller.rights
    stored, stable = found.stored, found.state.stable_versions
    if stored.job.is_batch:
        retried = backend.cluster.job(stored.parent_key).stored if concern.alike and stored.parent_key else stored
        return offers.for_failures(rights, retried) if found.state.outcome == "failed" else []
    if not stable or stored.version in stable:
        return []
    return offers.for_version(rights, stored, max(stable), f"Revert to version {max(stable)}")
