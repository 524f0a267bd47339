"""A job that Nomad has stored: as Nomad runs it, and as its author would submit it to serai."""

from collections.abc import Iterator

from serai.jobspec.parse import parse_job
from serai.model.job import Constraint, Identity, Job, Task, TaskGroup
from serai.model.stored_job import StoredJob
from serai.nomad.api import Json
from serai.nomad.times import seconds
from serai.validation.defaults import apply_defaults
from serai.validation.implicit import imply_constraints

_NOMADS_AUDIENCE = "nomadproject.io"
_FOR_IDENTITIES = Constraint(
    attribute="${attr.nomad.version}", operator="semver", value=">= 1.7.0-a", implied_by="an identity"
)
# Where serai asks for an older Consul, Nomad's releases have asked for these.
_NOMADS_CONSUL = (">= 1.7.0", ">= 1.8.0", ">= 1.8.0-beta1")


def as_submitted(found: Json) -> Job:
    """The job without the tasks and constraints that Nomad added, since admission adds serai's. Raises JobError."""
    job = _parsed(found)
    job.server_fields.clear()
    for group in job.groups:
        for owner, constraint, _ in list(_implicit_constraints(group)):
            owner.constraints.remove(constraint)
        group.tasks = [task for task in group.tasks if not _was_injected(group, task)]
    return job


def as_stored(found: Json) -> StoredJob:
    """The job as Nomad schedules it, whether or not serai would admit it. Raises JobError.

    Its CSI volumes are left out: the scheduler here would refuse every node for one.
    """
    job = _parsed(found)
    apply_defaults(job)
    for group in job.groups:
        for _, constraint, block in _implicit_constraints(group):
            constraint.implied_by = block
        group.volumes = [volume for volume in group.volumes if volume.type != "csi"]
    stop, job.stop = job.stop, False
    # One fixed field makes it `is_foreign`, and shows in no diff between versions.
    job.admitted, job.server_fields = True, {"StatusDescription": ""}
    return StoredJob(
        job=job,
        version=found["Version"],
        stop=stop,
        parent_id=job.parent_id,
        submitted_at=seconds(found.get("SubmitTime")) or 0,
        revision=found.get("JobModifyIndex") or 1,
    )


def uses_csi(found: Json) -> bool:
    return any(each["Type"] == "csi" for group in found["TaskGroups"] for each in (group.get("Volumes") or {}).values())


def _parsed(found: Json) -> Job:
    groups = [group | {"Update": _update(found, group)} for group in found["TaskGroups"]]
    # Nomad has merged the job's own update block into its groups, and keeps only a part of it.
    job = parse_job(found | {"TaskGroups": groups, "Update": None}, base_dir=None)
    for group in job.groups:
        _drop_servers_defaults(group)
    return job


def _update(job: Json, group: Json) -> Json | None:
    """A group with no block is not updated gradually, which the default block would change."""
    return group.get("Update") or (None if job["Type"] in ("batch", "sysbatch") else {"MaxParallel": 0})


def _drop_servers_defaults(group: TaskGroup) -> None:
    """Removes what would make the job's own file, submitted later, look like a change that restarts its tasks."""
    for task in group.tasks:
        for identity in task.identities:
            if identity.name == "default" and identity.audience == [_NOMADS_AUDIENCE]:
                identity.name, identity.audience = "", []
        task.identities = [identity for identity in task.identities if identity != Identity()]
    for service in group.services:
        for upstream in service.sidecar.proxy.upstreams if service.sidecar else ():
            if upstream.mesh_gateway and not upstream.mesh_gateway.mode:
                upstream.mesh_gateway = None


def _implicit_constraints(group: TaskGroup) -> Iterator[tuple[TaskGroup | Task, Constraint, str]]:
    """Each constraint that one of the group's blocks implies, with its owner and that block. Nomad marks none."""
    owners: list[TaskGroup | Task] = [group, *group.tasks]
    if not any(owner.constraints for owner in owners):
        return
    bare = group.model_copy(update={"constraints": []})
    bare.tasks = [task.model_copy(update={"constraints": []}) for task in group.tasks]
    imply_constraints(bare)
    if any(task.identities for task in group.tasks) or any(service.identity for service in group.all_services()):
        bare.constraints.append(_FOR_IDENTITIES)
    of_tasks = [each for task in bare.tasks for each in task.constraints]
    # Nomad's releases differ in whether a task's service constrains the task or its group.
    for owner, implied in zip(owners, [bare.constraints + of_tasks, *(t.constraints for t in bare.tasks)], strict=True):
        for constraint in owner.constraints:
            if block := next((each.implied_by for each in implied if _same(constraint, each)), ""):
                yield owner, constraint, block


def _same(nomads: Constraint, ours: Constraint) -> bool:
    if (nomads.attribute, nomads.operator) != (ours.attribute, ours.operator):
        return False
    if ours.operator == "set_contains":
        return set(nomads.value.split(",")) == set(ours.value.split(","))
    return nomads.value == ours.value or (ours.attribute == "${attr.consul.version}" and nomads.value in _NOMADS_CONSUL)


def _was_injected(group: TaskGroup, task: Task) -> bool:
    role, _, name = task.kind.partition(":")
    connect = next((service.connect for service in group.services if service.name == name), None)
    if connect is None or role == "connect-native":
        return False
    return task.name.startswith(f"{role}-{name}") or bool(
        connect.sidecar_task and connect.sidecar_task.name == task.name
    )
