"""The controls that a page offers for a record, each with the right that the caller lacks for it."""

from typing import Any

from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.node import Node
from serai.model.record import Value
from serai.model.stored_job import JobState, StoredJob
from serai.model.submission import Submission
from serai.security.rights import Rights
from serai.security.rules import WRITE_NODES, WRITE_OPERATOR, Rule, in_namespace
from serai.security.submissions import rule_for
from serai_workers.api.dashboard.actions.proposal import Action


class Offer(Value):
    label: str
    request: dict[str, str | int]
    """The fields of an `ActionRequest`."""
    lacks: str
    """The right that it needs, or the empty text if the caller has it."""


def job_rule(stored: StoredJob, action: Any) -> Rule:
    return rule_for(Submission(id="", action=action, namespace=stored.job.namespace, job_id=stored.job.id))


def lifecycle_rule(namespace: str) -> Rule:
    return in_namespace(namespace, "alloc-lifecycle")


def promote_rule(deployment: Deployment) -> Rule:
    return in_namespace(deployment.namespace, "promote-deployment")


def fail_rule(deployment: Deployment) -> Rule:
    return in_namespace(deployment.namespace, "fail-deployment")


def for_job(rights: Rights, stored: StoredJob, state: JobState) -> list[Offer]:
    if stored.stop or state.status == "dead":
        return []
    stop = _offer(rights, job_rule(stored, "stop"), "Stop", "stop-job", stored.key)
    if stored.job.is_parent or not any(group.running for group in state.summary.values()):
        return [stop]
    return [_offer(rights, lifecycle_rule(stored.job.namespace), "Restart", "restart-job", stored.key), stop]


def for_failures(rights: Rights, stored: StoredJob) -> list[Offer]:
    """For a batch job that has ended and failed, or a job whose runs have."""
    return [_offer(rights, job_rule(stored, "retry"), "Retry", "retry-job", stored.key)]


def for_group(rights: Rights, stored: StoredJob, group: str, count: int) -> list[Offer]:
    if stored.stop or stored.job.is_system or stored.job.is_parent:
        return []
    return [_offer(rights, job_rule(stored, "scale"), "Scale", "scale", stored.key, group=group, count=count)]


def for_version(rights: Rights, stored: StoredJob, version: int, label: str = "Revert") -> list[Offer]:
    if version == stored.version:
        return []
    return [_offer(rights, job_rule(stored, "revert"), label, "revert", stored.key, version=version)]


def for_deployment(rights: Rights, deployment: Deployment) -> list[Offer]:
    if not deployment.active:
        return []
    fail = _offer(rights, fail_rule(deployment), "Fail the deployment", "fail", deployment.id)
    if not any(group.awaits_promotion for group in deployment.groups.values()):
        return [fail]
    return [_offer(rights, promote_rule(deployment), "Promote", "promote", deployment.id), fail]


def for_allocation(rights: Rights, allocation: Allocation) -> list[Offer]:
    if not allocation.live:
        return []
    rule = lifecycle_rule(allocation.namespace)
    return [
        _offer(rights, rule, "Restart", "restart", allocation.id),
        _offer(rights, rule, "Stop", "stop-allocation", allocation.id),
    ]


def for_node(rights: Rights, node: Node) -> list[Offer]:
    if node.drain:
        return [_offer(rights, WRITE_NODES, "End the drain", "end-drain", node.id)]
    return [_offer(rights, WRITE_NODES, "Drain", "drain", node.id)]


def for_parked(rights: Rights, item: str) -> list[Offer]:
    return [_offer(rights, WRITE_OPERATOR, "Retry", "retry-parked", item)]


def _offer(rights: Rights, rule: Rule, label: str, action: Action, subject: str, **details: str | int) -> Offer:
    request = {"action": action, "subject": subject, **details}
    return Offer(label=label, request=request, lacks="" if rule.allows(rights) else rule.needs)
