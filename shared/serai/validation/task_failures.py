"""What the runner and its drivers will refuse in a task, as far as the job alone shows it.

A value that holds `${...}` is filled in on the node, and gets the benefit of the doubt.
"""

import re

from serai.model.artifacts.source import is_mercurial, parse_source
from serai.model.artifacts.urls import SourceError, has_overlong_host
from serai.model.drivers import DRIVER_CONFIGS
from serai.model.job import Artifact, Task, TaskGroup
from serai.validation.driver_failures import driver_failures
from serai.validation.task_files import TaskFiles
from serai.validation.violations import Violations, will_fail

_LONGEST_FILE_NAME_BYTES = 255
_REFERENCE = re.compile(r"\$\{[^${}]*\}")


def task_failures(group: TaskGroup, task: Task, port_labels: set[str], at: str) -> Violations:
    if len(task.name.encode(errors="replace")) > _LONGEST_FILE_NAME_BYTES:
        yield will_fail(at, f"its name is also its folder's, which may have {_LONGEST_FILE_NAME_BYTES} bytes")
    for index, artifact in enumerate(task.artifacts):
        yield from _artifact(artifact, f"{at}.artifacts.{index}")
    files = TaskFiles(group, task)
    for index, template in enumerate(task.templates):
        if template.source:
            yield from files.require(template.source, "task", f"{at}.templates.{index}.source")
    if task.volume_mounts:
        unknown = {volume.name for volume in group.volumes if volume.type not in ("", "host", "csi")}
        for index, mount in enumerate(task.volume_mounts):
            if mount.volume in unknown:
                yield will_fail(f"{at}.volume_mounts.{index}", f'the volume "{mount.volume}" is not a host volume')
    if task.driver in DRIVER_CONFIGS:
        yield from driver_failures(task, port_labels, files, at)


def _artifact(artifact: Artifact, at: str) -> Violations:
    if is_mercurial(artifact.source) or has_overlong_host(artifact.source):  # Each has its own message.
        return
    try:
        parse_source(_REFERENCE.sub("${}", artifact.source), artifact.options, artifact.mode)
    except SourceError as error:
        if "${" not in error.culprit:
            yield will_fail(f"{at}.source", str(error))
