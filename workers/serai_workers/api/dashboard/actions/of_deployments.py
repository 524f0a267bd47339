"""Promoting and failing a deployment."""

from serai.model.commands import command_line
from serai.model.deployment import Deployment
from serai.model.problem import SeraiError
from serai.scheduling.reconcile import deployment_requests
from serai_workers.api.backend import Backend
from serai_workers.api.dashboard.actions.offers import fail_rule, promote_rule
from serai_workers.api.dashboard.actions.proposal import ActionRequest, Proposal


def promote(backend: Backend, request: ActionRequest) -> Proposal:
    deployment = backend.cluster.deployment(request.subject)
    deployment_requests.promote(deployment)  # Raises what the operation would.
    waiting = {name: group for name, group in deployment.groups.items() if group.awaits_promotion}

    def carry_out() -> str:
        backend.cluster.promote_deployment(deployment.id)
        return f"Version {deployment.job_version} is promoted."

    return Proposal(
        f"Promote version {deployment.job_version} of {deployment.job_id}",
        [
            f'Group "{name}" has {group.healthy_canaries:,} of {group.desired_canaries:,} canaries healthy. '
            f"Version {deployment.job_version} then replaces the rest of its allocations."
            for name, group in waiting.items()
        ],
        command_line("deployment promote", deployment.id, namespace=deployment.namespace),
        promote_rule(deployment),
        (deployment.status, deployment.fail_requested, sorted(waiting)),
        carry_out,
    )


def fail(backend: Backend, request: ActionRequest) -> Proposal:
    deployment = backend.cluster.deployment(request.subject)
    deployment_requests.fail(deployment)  # Raises what the operation would.
    if deployment.fail_requested:
        raise SeraiError("This deployment is already being marked as failed.")
    effects = ["The deployment ends as failed, and replaces no more allocations."]
    if any(group.awaits_promotion for group in deployment.groups.values()):
        effects.append("Its canaries stop.")
    effects.append(_what_follows(deployment, backend.cluster.job(deployment.job_key).state.stable_versions))

    def carry_out() -> str:
        backend.cluster.fail_deployment(deployment.id)
        return f"The deployment of version {deployment.job_version} is being marked as failed."

    return Proposal(
        f"Fail version {deployment.job_version} of {deployment.job_id}",
        effects,
        command_line("deployment fail", deployment.id, namespace=deployment.namespace),
        fail_rule(deployment),
        effects,
        carry_out,
    )


def _what_follows(deployment: Deployment, stable_versions: tuple[int, ...]) -> str:
    if not any(group.auto_revert for group in deployment.groups.values()):
        return f"The job has no auto_revert, so version {deployment.job_version} stays current until you revert it."
    stable = max((version for version in stable_versions if version < deployment.job_version), default=None)
    if stable is None:
        return "The job has no stable version for auto_revert to go back to."
    return f"By auto_revert, the job goes back to version {stable}."
