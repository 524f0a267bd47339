"""Nomad's allocations, deployments and evaluations as serai's records."""

import re
from collections.abc import Iterator, Sequence

from serai.model.allocation import (
    Allocation,
    AllocationState,
    AssignedPort,
    Claim,
    TaskEvent,
    TaskState,
    VolumeUse,
    writer_token,
)
from serai.model.deployment import DeployedGroup, Deployment
from serai.model.device import AssignedDevice
from serai.model.evaluation import Evaluation, Failure
from serai.model.job import TaskGroup
from serai.model.node import Node
from serai.model.stored_job import StoredJob
from serai.nomad.api import Json
from serai.nomad.nodes import device_name
from serai.nomad.times import seconds
from serai.scheduling.feasibility.demand import demand_of
from serai.scheduling.reconcile import reasons

_RUNNING = ("initializing", "pending", "blocked", "unblocking")
_ROLLBACK = re.compile(r" - rolling back to job version (\d+)")


def allocation_of(found: Json, group: TaskGroup | None, node: Node | None) -> Allocation:
    """From an entry of `/v1/allocations?resources=true`. `group` is None where its version is no longer known."""
    index, status = int(found["Name"].rpartition("[")[2].rstrip("]")), found["ClientStatus"]
    health, modified_at = found.get("DeploymentStatus") or {}, seconds(found["ModifyTime"]) or 0
    rescheduled = (found.get("RescheduleTracker") or {}).get("Events") or ()
    state = AllocationState(
        status="running" if status == "unknown" else status,
        description=found.get("ClientDescription") or "",
        healthy=health.get("Healthy"),
        healthy_at=seconds(health.get("Timestamp")),
        tasks={name: _task(task) for name, task in (found.get("TaskStates") or {}).items()},
        modified_at=modified_at,
        revision=found["ModifyIndex"],
    )
    return Allocation(
        id=found["ID"],
        namespace=found["Namespace"],
        job_id=found["JobID"],
        job_version=found["JobVersion"],
        job_type=found["JobType"],
        group=found["TaskGroup"],
        index=index,
        node_id=found["NodeID"],
        node=found.get("NodeName") or found["NodeID"],
        claim=_claim(found, index, group, node),
        eval_id=found.get("EvalID") or "",
        canary=bool(health.get("Canary")),
        desired_status=found["DesiredStatus"],
        desired_description=found.get("DesiredDescription") or "",
        lost=status == "lost",
        disconnected_at=modified_at if status == "unknown" else None,
        with_runner=True,
        next_id=found.get("NextAllocation") or "",
        preempted_by=found.get("PreemptedByAllocation") or "",
        rescheduled_at=tuple(seconds(each["RescheduleTime"]) or 0 for each in rescheduled),
        failure_streak=len(rescheduled),
        created_at=seconds(found["CreateTime"]) or 0,
        modified_at=modified_at,
        revision=found["ModifyIndex"],
        state=state,
    )


def reason_for_stop(allocation: Allocation, versions: Sequence[StoredJob], drains_began: Sequence[float]) -> str:
    """Nomad has the same words for a drain as for `alloc stop`, and for a stopped job as for a lower count."""
    reason, until = allocation.desired_description, allocation.modified_at
    if reason == reasons.MIGRATED and not any(allocation.created_at - 1 <= each <= until + 1 for each in drains_began):
        return reasons.REQUESTED
    if reason == reasons.NOT_NEEDED:
        then = [each for each in versions if each.submitted_at <= until]
        return reasons.JOB_STOPPED if then and then[-1].stop else reason
    return reason


def _claim(found: Json, index: int, group: TaskGroup | None, node: Node | None) -> Claim:
    resources = found["AllocatedResources"]
    tasks, shared = resources.get("Tasks") or {}, resources.get("Shared") or {}
    # Tasks that never run together share their CPU and memory.
    phases: dict[str, list[Json]] = {"prestart": [], "main": [], "poststop": []}
    for name, task in tasks.items():
        lifecycle = (resources.get("TaskLifecycles") or {}).get(name) or {}
        hook = lifecycle.get("Hook")
        phases[hook if hook in phases else "main"].append(task)
        if hook == "prestart" and lifecycle.get("Sidecar"):
            phases["main"].append(task)
    return Claim(
        cpu_mhz=max(sum(task["Cpu"]["CpuShares"] for task in phase) for phase in phases.values()),
        memory_mb=max(sum(task["Memory"]["MemoryMB"] for task in phase) for phase in phases.values()),
        disk_mb=shared.get("DiskMB") or 0,
        ports=tuple(_ports(shared, list(tasks.values()))),
        cores=tuple(core for task in tasks.values() for core in task["Cpu"].get("ReservedCores") or ()),
        volumes=tuple(_volumes(found["ID"], index, group, node)) if group and group.volumes and node else (),
        devices=tuple(device for name, task in tasks.items() for device in _devices(name, task)),
    )


def _ports(shared: Json, tasks: list[Json]) -> Iterator[AssignedPort]:
    addresses = {port["Label"]: port.get("HostIP") for port in shared.get("Ports") or ()}
    for network in (each for owner in (shared, *tasks) for each in owner.get("Networks") or ()):
        for port in (*(network.get("ReservedPorts") or ()), *(network.get("DynamicPorts") or ())):
            yield AssignedPort(
                label=port["Label"],
                value=port["Value"],
                to=max(port.get("To") or 0, 0),
                host_network=port.get("HostNetwork") or "default",
                address=addresses.get(port["Label"]) or network.get("IP") or "",
                shared=bool(port.get("IgnoreCollision")),
            )


def _volumes(allocation_id: str, index: int, group: TaskGroup, node: Node) -> Iterator[VolumeUse]:
    for wanted in demand_of(group, index).volumes:
        if offered := node.host_volumes.get(wanted.name):
            counts = wanted.alone or (wanted.writes and offered.id)
            token = writer_token(wanted.name, "" if wanted.alone else allocation_id) if counts else ""
            yield VolumeUse(name=wanted.name, id=offered.id, token=token, sticky=wanted.sticky)


def _devices(name: str, task: Json) -> Iterator[AssignedDevice]:
    for group in task.get("Devices") or ():
        for instance in group.get("DeviceIDs") or ():
            vendor, kind, instance_id = device_name(group, instance)
            yield AssignedDevice(task=name, vendor=vendor, type=kind, model=group["Name"], id=instance_id)


def _task(found: Json) -> TaskState:
    events = tuple(map(_event, found.get("Events") or ()))
    ends = [event.exit_code for event in events if event.type == "Terminated"]
    return TaskState(
        state=found["State"],
        failed=bool(found.get("Failed")),
        restarts=found.get("Restarts") or 0,
        started_at=seconds(found.get("StartedAt")),
        finished_at=seconds(found.get("FinishedAt")),
        exit_code=ends[-1] if ends and found["State"] != "running" else None,
        events=events,
    )


def _event(found: Json) -> TaskEvent:
    details, message = found.get("Details") or {}, found.get("DisplayMessage") or found.get("Message") or ""
    code = None
    if found["Type"] == "Terminated":
        code = 128 + found["Signal"] if found.get("Signal") else found.get("ExitCode") or 0
        if details.get("oom_killed") == "true" and "OOM Killed" not in message:
            message += ", OOM Killed"
    return TaskEvent(time=seconds(found["Time"]) or 0, type=found["Type"], message=message, exit_code=code)


def deployment_of(found: Json) -> Deployment:
    groups = {
        name: DeployedGroup(
            desired=group["DesiredTotal"],
            desired_canaries=group["DesiredCanaries"],
            placed=group["PlacedAllocs"],
            healthy=group["HealthyAllocs"],
            unhealthy=group["UnhealthyAllocs"],
            healthy_canaries=min(group["HealthyAllocs"], len(group.get("PlacedCanaries") or ())),
            promoted=group["Promoted"],
            auto_promote=group["AutoPromote"],
            auto_revert=group["AutoRevert"],
            progress_deadline_at=seconds(group.get("RequireProgressBy")),
        )
        for name, group in (found.get("TaskGroups") or {}).items()
    }
    rollback = _ROLLBACK.search(found.get("StatusDescription") or "")
    return Deployment(
        id=found["ID"],
        namespace=found["Namespace"],
        job_id=found["JobID"],
        job_version=found["JobVersion"],
        status="running" if found["Status"] in _RUNNING else found["Status"],
        description=found.get("StatusDescription") or "",
        groups=groups,
        reverted_to=int(rollback[1]) if rollback else None,
        created_at=seconds(found.get("CreateTime")) or 0,
        modified_at=seconds(found.get("ModifyTime") or found.get("CreateTime")) or 0,
        revision=found["CreateIndex"],
    )


def evaluation_of(found: Json) -> Evaluation:
    failures = {
        name: Failure(
            unplaced=1 + (metrics.get("CoalescedFailures") or 0),
            nodes_in_pool=metrics.get("NodesInPool") or 0,
            nodes_available=metrics.get("NodesAvailable") or {},
            nodes_evaluated=metrics.get("NodesEvaluated") or 0,
            constraint_filtered=metrics.get("ConstraintFiltered") or {},
            dimension_exhausted=metrics.get("DimensionExhausted") or {},
        )
        for name, metrics in (found.get("FailedTGAllocs") or {}).items()
    }
    return Evaluation(
        id=found["ID"],
        namespace=found["Namespace"],
        job_id=found["JobID"],
        type=found["Type"],
        priority=found["Priority"],
        triggered_by=found["TriggeredBy"],
        status=found["Status"],
        description=found.get("StatusDescription") or "",
        previous_eval=found.get("PreviousEval") or "",
        failures=failures,
        created_at=seconds(found.get("CreateTime")) or 0,
        modified_at=seconds(found.get("ModifyTime")) or 0,
        revision=found["CreateIndex"],
    )
