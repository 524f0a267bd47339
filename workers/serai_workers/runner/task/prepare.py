"""Prepares a task for its driver: its environment, files and mounts."""

import base64
import fnmatch
import io
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from serai.model.drivers.kinds import has_own_root, is_container
from serai.model.drivers.sandboxed import SANDBOXED_DRIVERS
from serai.model.interpolation import interpolate
from serai.model.job import Task
from serai_workers.runner.drivers import accounts
from serai_workers.runner.drivers.protocol import TaskConfig, VolumeBind
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import AllocationContext, TaskLaunch
from serai_workers.runner.inputs.template_files import TaskFiles
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.state import confined
from serai_workers.runner.task import environment
from serai_workers.runner.task.environment import node_values

T = TypeVar("T")

# Whatever is not listed may be a credential of the runner's.
INHERITED = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
)
_TOKEN = re.compile(r"SERAI_(\w+_)?TOKEN|NOMAD_TOKEN", re.IGNORECASE)
"""Held back whatever `pass_env` says."""


def inherited(environ: Mapping[str, str], also: tuple[str, ...]) -> dict[str, str]:
    """The part of the runner's environment that a task on the host gets."""
    patterns = (*INHERITED, *also)
    kept = {name: value for name, value in environ.items() if any(fnmatch.fnmatchcase(name, p) for p in patterns)}
    return {"PATH": os.defpath} | {name: value for name, value in kept.items() if not _TOKEN.fullmatch(name)}


def refuse_unsupported(task: Task) -> None:
    """Raises for a feature that serai lacks, where running without it would look like success."""
    asked = {"csi_plugin": task.csi_plugin, "schedule": task.schedule}
    if block := next((name for name, value in asked.items() if value), None):
        raise RefusedError(f'the "{block}" block is not carried out, and it is not safe to run without it')


_NONE: Mapping[str, str] = MappingProxyType({})


class Given(NamedTuple):
    """What a task's inputs add to its environment."""

    tokens: Mapping[str, str] = _NONE
    secrets: Mapping[str, str] = _NONE
    """Only for `${secret.*}` to read."""
    variables: Mapping[str, str] = _NONE
    """What its templates set."""


NOTHING_GIVEN = Given()


@dataclass(frozen=True)
class Preparation:
    """The steps that prepare one start of one task."""

    context: AllocationContext
    launch: TaskLaunch
    host_env: Mapping[str, str]
    settings: RunnerSettings
    cancelled: threading.Event
    event: Callable[[str, str], None]
    given: Given = NOTHING_GIVEN

    @cached_property
    def env(self) -> dict[str, str]:
        task, given = self.launch.task, self.given
        temporary = "/tmp" if has_own_root(task.driver) else self.launch.folder / "tmp"
        base = {} if is_container(task.driver) else {**self.host_env, "TMPDIR": str(temporary)}
        variables = {**base, **self._own, **self.launch.env, **given.tokens, **given.variables}
        properties = {**node_values(self.context), **given.secrets}
        return environment.with_own(variables, task.env, properties) | dict(given.variables)

    @cached_property
    def readable(self) -> dict[str, str]:
        """What `${...}` can read. Labels and meta keys are also there as they were written, with their hyphens."""
        return {**node_values(self.context), **self.given.secrets, **self._own, **self.launch.env, **self.env}

    @cached_property
    def files(self) -> TaskFiles:
        driver, values = self.launch.task.driver, self._on_host(self.readable)
        sees_alloc = has_own_root(driver) and not is_container(driver)
        return TaskFiles(self.context.folder, self.launch.folder, self._owner(), values, sees_alloc)

    @cached_property
    def _own(self) -> dict[str, str]:
        task = self.launch.task
        return environment.task_variables(self.context, task, isolated=has_own_root(task.driver))

    def interpolated(self, value: T) -> T:
        return interpolate(value, self.readable)

    def _on_host(self, values: Mapping[str, str]) -> dict[str, str]:
        return {**values, **environment.folder_variables(self.context, self.launch.task, isolated=False)}

    def _owner(self) -> confined.Owner:
        task = self.launch.task
        user = accounts.user_of(task.driver, self.interpolated(task.user), self.context.allocation, task.name)
        return accounts.file_owner(task.driver, user)

    def fetch_files(self) -> None:
        """Puts the task's files in its folder. This is done once, and not again when the task restarts."""
        task, root, folder = self.launch.task, self.context.folder, self.launch.folder
        job = self.context.job
        if task.dispatch_payload and task.dispatch_payload.file and (job.dispatched or job.payload_base64):
            path = confined.locate(root, folder / "local", task.dispatch_payload.file)
            payload = io.BytesIO(base64.b64decode(job.payload_base64))
            confined.write(root, path, payload, owner=self._owner())
        if task.artifacts:
            from serai_workers.runner.task import artifacts  # An idle runner need not hold an HTTP client.

            self.event("Downloading Artifacts", f"Downloading {len(task.artifacts)} artifact(s)")
            max_bytes, lent = self.settings.max_artifact_mb << 20, self.settings.artifact_credentials
            for artifact in interpolate(task.artifacts, self._on_host(self.readable)):
                # Under Nomad such a task may override file modes, so jobs count on changing what they download.
                if task.driver in SANDBOXED_DRIVERS:
                    artifact = artifact.model_copy(
                        update={"chown": True, "destination": self.files.meant(artifact.destination)}
                    )
                artifacts.fetch(artifact, root, folder, self._owner(), max_bytes, self.cancelled, lent)

    def task_config(self) -> TaskConfig:
        task, env, values = self.launch.task, self.env, self.readable
        return TaskConfig(
            context=self.context,
            task=task.model_copy(update=interpolate({"config": task.config, "user": task.user}, values)),
            env=env,
            volumes=tuple(self._volumes(values)),
            cores=environment.cores_of(self.context, task),
            cancelled=self.cancelled,
            event=self.event,
        )

    def _volumes(self, values: Mapping[str, str]) -> Iterator[VolumeBind]:
        wanted = {volume.name: volume for volume in self.context.group.volumes}
        for mount in interpolate(self.launch.task.volume_mounts, values):
            volume = wanted.get(mount.volume)
            if volume is None or volume.type not in ("", "host"):
                raise RefusedError(f'the volume "{mount.volume}" is not a host volume, the only kind that is mounted')
            source = interpolate(volume.source, values) + f"[{self.context.allocation.index}]" * volume.per_alloc
            if not (offered := self.context.node.host_volumes.get(source)):
                raise RefusedError(f'this node has no host volume "{source}"')
            read_only = offered.read_only or volume.read_only or mount.read_only
            propagation = mount.propagation_mode or "private"
            yield VolumeBind(offered.path, mount.destination, read_only, propagation, mount.selinux_label)
