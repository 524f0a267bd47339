"""`serai deployment`, and `serai job promote`."""

import click

from serai.client import Client
from serai.model.deployment import Deployment
from serai.model.problem import NotFoundError
from serai_workers.cli.deployment.monitor import DeploymentMonitor
from serai_workers.cli.deployment.view import show_deployment
from serai_workers.cli.display import output
from serai_workers.cli.filtering import filter_option, passing
from serai_workers.cli.flags import command, json_switch, option, switch, verbose_switch, with_client
from serai_workers.cli.job.monitor import monitor_flags

deployment_argument = click.argument("deployment_id", metavar="DEPLOYMENT")
groups_option = option(
    "group", "groups", multiple=True, metavar="NAME", help="Promote only this group; may be repeated."
)


@command
@option("job", "job_id", metavar="JOB", help="Only this job's.")
@filter_option
@verbose_switch
@json_switch
@with_client
def list_deployments(client: Client, job_id: str | None, expression: str, verbose: bool, as_json: bool) -> None:
    """List deployments, newest first."""
    found = passing(expression, client.deployments(job_id)[::-1])
    if as_json:
        output.print_json(found)
    else:
        show_deployments(found, verbose)


def show_deployments(found: list[Deployment], verbose: bool) -> None:
    if found:
        rows = ((output.short(d.id, verbose), d.job_id, d.job_version, d.status, d.description) for d in found)
        output.table(["ID", "Job ID", "Job Version", "Status", "Description"], rows)
    else:
        output.line("No deployments found")


@command
@deployment_argument
@switch("monitor", "Follow it to its end, and exit as `job run` would.")
@verbose_switch
@json_switch
@with_client
def status(client: Client, deployment_id: str, monitor: bool, verbose: bool, as_json: bool) -> int:
    code, deployment = 0, client.deployment(deployment_id)
    if monitor:
        code, deployment = _monitor(client, deployment, verbose, as_json).follow(deployment)
    if as_json:
        output.print_json(deployment)
    elif not monitor:
        show_deployment(deployment, verbose)
    return code


@command
@deployment_argument
@groups_option
@monitor_flags
@with_client
def promote(client: Client, deployment_id: str, groups: tuple[str, ...], **monitor_options: bool) -> int:
    """Accept a deployment's canaries, and go on to replace the old allocations."""
    return _report(client, client.promote_deployment(deployment_id, groups), "promoted", **monitor_options)


@command
@click.argument("job_id", metavar="JOB")
@groups_option
@monitor_flags
@with_client
def promote_job(client: Client, job_id: str, groups: tuple[str, ...], **monitor_options: bool) -> int:
    """Accept the canaries of the job's latest deployment, and go on to replace the old allocations."""
    client.job(job_id)
    found = client.deployments(job_id)
    if not found:
        raise NotFoundError(f'Job "{job_id}" has no deployment to promote.')
    return _report(client, client.promote_deployment(found[-1].id, groups), "promoted", **monitor_options)


@command
@deployment_argument
@verbose_switch
@json_switch
@with_client
def pause(client: Client, deployment_id: str, **monitor_options: bool) -> int:
    """Replace no more allocations for now. The progress deadline does not run meanwhile."""
    return _report(client, client.pause_deployment(deployment_id), "paused", detach=True, **monitor_options)


@command
@deployment_argument
@monitor_flags
@with_client
def resume(client: Client, deployment_id: str, **monitor_options: bool) -> int:
    return _report(client, client.resume_deployment(deployment_id), "resumed", **monitor_options)


@command
@deployment_argument
@monitor_flags
@with_client
def fail(client: Client, deployment_id: str, detach: bool, verbose: bool, as_json: bool) -> None:
    """End a deployment as failed. Its canaries stop and, with auto_revert, the job goes back to a stable version."""
    deployment = client.fail_deployment(deployment_id)
    monitor = _monitor(client, deployment, verbose, as_json)
    name = f'Deployment "{output.short(deployment.id, verbose)}"'
    if detach:
        monitor.say(f"{name} will be marked as failed")
    else:
        deployment = next(each for each in monitor.updates(deployment) if not each.active)
        reverted = "" if deployment.reverted_to is None else f". Auto-reverted to job version {deployment.reverted_to}."
        monitor.say(f"{name} {deployment.status}{reverted}")
    if as_json:
        output.print_json(deployment)


def _monitor(client: Client, deployment: Deployment, verbose: bool, as_json: bool) -> DeploymentMonitor:
    return DeploymentMonitor(client.in_namespace(deployment.namespace), verbose=verbose, quiet=as_json)


def _report(client: Client, deployment: Deployment, verb: str, *, detach: bool, verbose: bool, as_json: bool) -> int:
    code, monitor = 0, _monitor(client, deployment, verbose, as_json)
    monitor.say(f'Deployment "{output.short(deployment.id, verbose)}" {verb}')
    # A deployment that needs a manual promotion would never end by itself.
    if not detach and deployment.status == "running" and not deployment.needs_manual_promotion:
        code, deployment = monitor.follow(deployment)
    if as_json:
        output.print_json(deployment)
    return code
