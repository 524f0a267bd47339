"""Allocations that must stop now, whatever the job's update and migrate blocks say."""

from serai.model.allocation import Allocation
from serai.model.device import any_failed
from serai.model.node import Node
from serai.scheduling.feasibility.filters import scope_of
from serai.scheduling.reconcile import disconnects, reasons
from serai.scheduling.reconcile.plan_builder import PlanBuilder


def apply_forced_stops(builder: PlanBuilder) -> None:
    """Stop what the job no longer has a group for, and what cannot stay on its node."""
    stored = builder.view.stored
    idle = stored.stop or builder.job.is_parent
    names = set() if idle else {group.name for group in builder.job.groups}
    unwanted = reasons.JOB_STOPPED if stored.stop else reasons.NOT_NEEDED
    scopes: dict[tuple[int, str, str], bool] = {}
    for allocation in builder.view.allocations:
        if builder.edits:
            builder.ensure_slice_space()
        node = builder.table.get(allocation.node_id)
        troubled = node is None or node.status == "down" or node.runner_trouble is not None
        if troubled or allocation.out_of_contact:
            _update_contact(builder, allocation, node)
        if allocation.desired_status != "run":
            continue
        if allocation.state.finished:
            if allocation.replace:
                builder.stop(allocation, reasons.REQUESTED)
            elif allocation.state.status == "failed" and allocation.group not in names:
                builder.stop(allocation, unwanted)
        elif node is None or (troubled and (node.lost or allocation.disconnected_at is not None)):
            if node is None or idle or _is_drained(builder, node) or not disconnects.stays_unknown(builder, allocation):
                builder.stop(allocation, reasons.RUNNER_LOST if node and node.status == "ready" else reasons.LOST)
        elif allocation.group not in names:
            builder.stop(allocation, unwanted)
        elif allocation.replace:
            builder.stop(allocation, reasons.REQUESTED)
        elif allocation.job_type != builder.job.type:
            builder.stop(allocation, reasons.NOT_NEEDED)
        elif allocation.claim.devices and any_failed(allocation.claim.devices, node.attributes):
            builder.stop(allocation, reasons.DEVICE_FAILED)
        elif _drain_deadline_passed(builder, node):
            builder.stop(allocation, reasons.MIGRATED)
        elif not troubled:
            disconnects.mark_reconnected(builder, allocation)
            # By its own version: a job that moves to another datacenter does so as a rolling update.
            key = allocation.job_version, node.datacenter, node.node_pool
            if key not in scopes:
                own_job = builder.view.job_at(allocation.job_version) or builder.job
                scopes[key] = all(check.passes(node) for check in scope_of(own_job))
            if not scopes[key]:
                builder.stop(allocation, reasons.MIGRATED)
                builder.plan.trigger = "node-update"


def _update_contact(builder: PlanBuilder, allocation: Allocation, node: Node | None) -> None:
    """Record whether its runner reports on it. A lost node will never say that a stopped allocation has ended.

    `modified_at` stays as it is, since it also says when a stopped allocation was stopped.
    """
    if allocation.lost or allocation.state.finished:
        return
    if node is None or node.lost:
        if allocation.desired_status != "run" and allocation.client_status in ("running", "unknown"):
            builder.change(allocation, lost=True, modified_at=allocation.modified_at)
    elif allocation.out_of_contact != (node.runner_trouble is not None):
        builder.change(allocation, out_of_contact=not allocation.out_of_contact, modified_at=allocation.modified_at)
        builder.plan.trigger = "node-update"


def _is_drained(builder: PlanBuilder, node: Node) -> bool:
    """Whether a drain wants the job off the node."""
    return node.drain is not None and not (builder.job.is_system and node.drain.ignore_system_jobs)


def _drain_deadline_passed(builder: PlanBuilder, node: Node) -> bool:
    drain = node.drain
    if drain is None or drain.deadline_at is None or not _is_drained(builder, node):
        return False
    return builder.is_due(drain.deadline_at)
