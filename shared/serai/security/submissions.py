"""The rights that a change to a job needs."""

from collections.abc import Iterator
from itertools import chain

from serai.model.job import Job
from serai.model.record import split_job_key
from serai.model.submission import Submission
from serai.security.capabilities import Capability, VolumeCapability
from serai.security.rules import Rule, in_namespace

_BY_ACTION: dict[str, tuple[Capability, ...]] = {
    "register": ("register-job",),
    "stop": ("deregister-job", "purge-job"),
    "start": ("register-job",),
    "evaluate": ("evaluate-job",),
    "scale": ("scale-job", "submit-job"),
    "revert": ("revert-job",),
    "dispatch": ("dispatch-job",),
    "launch": ("force-periodic-job", "dispatch-job"),
    "retry": ("register-job", "alloc-lifecycle"),
}
CHANGE_A_JOB: tuple[Capability, ...] = tuple(dict.fromkeys(chain(*_BY_ACTION.values())))


def rule_for(submission: Submission) -> Rule:
    any_of = ("purge-job",) if submission.action == "stop" and submission.purge else _BY_ACTION[submission.action]
    return in_namespace(split_job_key(submission.job_key)[0], *any_of)


def volume_rules(job: Job, namespace: str) -> Iterator[Rule]:
    """What it takes to register the job, besides the right to register one."""
    for volume in (volume for group in job.groups for volume in group.volumes):
        if volume.type == "csi":
            yield in_namespace(namespace, "csi-mount-volume")
        else:
            yield _on_host_volume(volume.source, "mount-readonly" if volume.read_only else "mount-readwrite")


def _on_host_volume(name: str, capability: VolumeCapability) -> Rule:
    return Rule(f'{capability} on host_volume "{name}"', lambda rights: rights.on_host_volume(name, capability))
