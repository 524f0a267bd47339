"""`serai job status`."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import click

from serai.client import Client, operations_of
from serai.cluster.results import JobStatus
from serai.explain.faults import without_unknown
from serai.model.allocation import Allocation
from serai.model.evaluation import Evaluation
from serai.model.problem import NotFoundError, PermissionDeniedError
from serai.model.stored_job import GroupSummary, StoredJob
from serai.model.wording import capitalized
from serai.submissions import periodic
from serai_workers.cli.deployment.view import show_deployment
from serai_workers.cli.display import output
from serai_workers.cli.display.allocation_table import show_allocations
from serai_workers.cli.display.job_warnings import show_kept, show_unknown
from serai_workers.cli.display.usage_table import show_usage
from serai_workers.cli.explain.eval_status import placement_failures_cell
from serai_workers.cli.flags import command, ignored_switch, json_switch, switch, verbose_switch, with_client
from serai_workers.cli.job.lookup import find_job
from serai_workers.cli.job.waiting import show_placement_failure, show_rescheduling, show_wake_ups


@command
@click.argument("prefix", metavar="[JOB]", required=False)
@switch("short", "Show only the job's own fields.")
@switch("evals", "List the job's evaluations.")
@ignored_switch("all-allocs", "every allocation that is kept is listed")
@verbose_switch
@json_switch
@with_client
def status(client: Client, prefix: str | None, short: bool, evals: bool, verbose: bool, as_json: bool) -> None:
    """List the jobs, or show one. A unique prefix of its ID will do."""
    if prefix is None:
        _list(client.jobs(), as_json, with_namespace=client.namespace == "*")
        return
    found = find_job(client, prefix)
    job = found.stored.job
    client = client.in_namespace(job.namespace)
    if short and not as_json:
        _show_fields(found)
        return
    evaluations, allocations = client.evaluations(job.id), client.allocations(job.id)
    deployment = next(reversed(client.deployments(job.id)), None)
    children, nodes = [], []
    with suppress(PermissionDeniedError):  # A token may read a job and not list its runs.
        listed = client.jobs(f"{job.id}/") if job.is_parent else []
        children = [each for each in listed if each.stored.parent_id == job.id]
    with suppress(PermissionDeniedError):  # The nodes only add detail.
        nodes = client.nodes() if found.state.blocked_eval else []
    unknown = (
        operations_of(client).unknown_allocations(found.stored.key) if any(each.unknown for each in allocations) else ()
    )
    waits_for = operations_of(client).waits_for(found.stored.key) if found.stored.hold else ""
    usage = []
    with suppress(NotFoundError):  # An api worker of an earlier release measures none.
        usage = operations_of(client).job_usage(found.stored.key) if allocations else []
    if as_json:
        related = {
            "waits_for": waits_for or None,
            "deployment": deployment,
            "allocations": allocations,
            "evaluations": evaluations,
            "unknown": unknown,
            "usage": usage,
        }
        output.print_json(_as_json(found) | {"job": job.to_api(), **related, "children": [*map(_as_json, children)]})
        return
    _show_fields(found)
    if waits_for:
        output.heading("Cancelled" if found.state.outcome == "canceled" else "Waiting")
        output.line(f"{capitalized(waits_for)}.")
    if job.is_parent:
        _show_children(found.stored, children)
        return
    _show_summary(found)
    show_usage(usage, of_job=True)
    if kept := found.state.kept:
        output.heading("Kept Version")
        output.line(f"{kept.describe().capitalize()}.")
        show_kept(kept, job.namespace, job.id)
    if unknown:
        output.heading("Unknown Allocations")
        show_unknown(unknown, verbose)
    if evals or verbose:
        _show_evaluations(evaluations, verbose)
    show_placement_failure(job, evaluations, nodes, verbose)
    show_rescheduling(found.stored, deployment, allocations, verbose)
    show_wake_ups(evaluations, verbose)
    if deployment:
        output.heading("Latest Deployment")
        show_deployment(without_unknown(deployment, allocations), verbose, with_job=False)
    _show_allocations(allocations, verbose)


def _as_json(found: JobStatus) -> dict[str, object]:
    stored, job = found.stored, found.stored.job
    return {
        "id": job.id,
        "namespace": job.namespace,
        "type": job.type,
        "priority": job.priority,
        "status": found.state.status,
        "outcome": found.state.outcome or None,
        "stop": stored.stop,
        "version": stored.version,
        "modify_index": stored.revision,
        "parent_id": stored.parent_id,
        "submitted_at": stored.submitted_at,
        "summary": found.state.summary,
        "blocked_eval": found.state.blocked_eval or None,
        "kept": found.state.kept,
    }


def _status(found: JobStatus) -> str:
    state = found.state
    unknown = sum(group.unknown for group in state.summary.values())
    notes = ["stopped"] * found.stored.stop + [f"{unknown:,} unknown"] * bool(unknown)
    notes += [state.outcome] if state.outcome in ("failed", "canceled") else []
    notes += [f"version {state.kept.version} kept"] if state.kept else []
    return state.status + (f" ({', '.join(notes)})" if notes else "")


def _list(jobs: Sequence[JobStatus], as_json: bool, with_namespace: bool) -> None:
    if as_json:
        output.print_json([*map(_as_json, jobs)])
    elif not jobs:
        output.line("No running jobs")
    else:
        rows = []
        for each in jobs:
            job = each.stored.job
            kind = job.type + ("/periodic" if job.periodic else "/parameterized" if job.is_parent else "")
            submitted = output.timestamp(each.stored.submitted_at)
            rows.append([job.id, *[job.namespace] * with_namespace, kind, job.priority, _status(each), submitted])
        output.table(["ID", *["Namespace"] * with_namespace, "Type", "Priority", "Status", "Submit Date"], rows)


def _show_fields(found: JobStatus) -> None:
    job = found.stored.job
    fields: dict[str, object] = {
        "ID": job.id,
        "Name": job.name,
        "Submit Date": output.timestamp(found.stored.submitted_at),
        "Type": job.type,
        "Priority": job.priority,
        "Datacenters": ",".join(job.datacenters),
        "Namespace": job.namespace,
        "Node Pool": job.node_pool,
        "Status": _status(found),
        "Periodic": job.periodic is not None,
        "Parameterized": job.parameterized is not None and not job.dispatched,
    }
    if job.periodic:
        launch_at = None if found.stored.stop else periodic.next_launch(job, time.time())
        fields["Next Periodic Launch"] = output.from_now(launch_at) if launch_at else "none"
    if job.ui and job.ui.description:
        fields["Description"] = " ".join(job.ui.description.split())
    links = [("Link", f"{link.label} <{link.url}>".strip()) for link in job.ui.links] if job.ui else []
    output.fields([*fields.items(), *links])


def _show_children(stored: StoredJob, children: Sequence[JobStatus]) -> None:
    if rules := stored.job.parameterized:
        output.heading("Parameterized Job")
        meta = [
            ("Required Metadata", ",".join(rules.meta_required)),
            ("Optional Metadata", ",".join(rules.meta_optional)),
        ]
        output.fields([("Payload", rules.payload), *meta])
    counts = Counter(each.state.status for each in children)
    output.heading("Children Job Summary")
    output.table(["Pending", "Running", "Dead"], [(counts["pending"], counts["running"], counts["dead"])])
    output.heading("Previously Launched Jobs" if stored.job.periodic else "Dispatched Jobs")
    if children:
        output.table(["ID", "Status"], ((each.stored.job.id, _status(each)) for each in children))
    else:
        output.line("None so far")


def _show_summary(found: JobStatus) -> None:
    output.heading("Summary")
    rows, kept = [], found.state.kept
    for name in sorted({*(group.name for group in found.stored.job.groups), *(kept.copies if kept else ())}):
        each = found.state.summary.get(name, GroupSummary())
        rows.append(
            (name, each.queued, each.starting, each.running, each.failed, each.complete, each.lost, each.unknown)
        )
    output.table(["Task Group", "Queued", "Starting", "Running", "Failed", "Complete", "Lost", "Unknown"], rows)


def _show_evaluations(evaluations: Sequence[Evaluation], verbose: bool) -> None:
    output.heading("Evaluations")
    rows = (
        (output.short(each.id, verbose), each.priority, each.triggered_by, each.status, placement_failures_cell(each))
        for each in reversed(evaluations)
    )
    output.table(["ID", "Priority", "Triggered By", "Status", "Placement Failures"], rows)


def _show_allocations(allocations: Sequence[Allocation], verbose: bool) -> None:
    def place(each: Allocation) -> dict[str, str]:
        return {"Node ID": output.short(each.node_id, verbose)} | ({"Node Name": each.node} if verbose else {})

    show_allocations(reversed(allocations), verbose, place)
