"""The paths that the engine gets as the sources of bind mounts.

The engine opens a source by its path, as root, some time after the runner has checked it. Meanwhile a running task
could put a link to the host's root in its place. So the runner opens such a source itself, and pins it. Where it
cannot pin, it refuses every source that a running task could replace.
"""

import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from serai.model.job import Task
from serai_workers.runner.allocation import lifecycle
from serai_workers.runner.drivers.docker.permissions import Permissions
from serai_workers.runner.drivers.docker.pins import Pins
from serai_workers.runner.drivers.protocol import Run, TaskConfig, VolumeBind
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined


class Sources:
    def __init__(
        self, run: Run, task_config: TaskConfig, permissions: Permissions, can_pin: Callable[[], bool]
    ) -> None:
        self._run, self._permissions, self._can_pin = run, permissions, can_pin
        self._root = run.folders.root.resolve()
        self._task_folder = self._root / run.folders.task(run.task.name).name
        self._host_volumes = task_config.context.node.host_volumes.values()
        others = (task for task in task_config.context.group.tasks if task.name != run.task.name)
        self._has_company = any(_phases(task) & _phases(run.task) for task in others)

    def standard(self) -> dict[str, str]:
        """The allocation's folders that every container gets, by their path there."""
        paths = (self._root / "alloc", self._task_folder / "local", self._task_folder / "secrets")
        return {f"/{path.name}": self._in_allocation(path, path.name, create=False) for path in paths}

    def written(self, source: str, *, create: bool = False) -> str:
        """For a source as the job wrote it. With `create`, one that is missing becomes a folder, as in Docker."""
        if "\0" in source:
            raise RefusedError("a mount's source holds a null character")
        named = self._task_folder / source
        if (path := Path(os.path.realpath(named))).is_relative_to(self._root):
            return self._in_allocation(path, source, create=create)
        # The engine follows the host's links itself, which a runner in a container does not see.
        if (path := Path(posixpath.normpath(named))).is_relative_to(self._root):
            raise RefusedError(f'"{source}" leads out of the allocation\'s folder through a link')
        self._permissions.require_volumes(f'"{source}" is outside the allocation\'s folder, which')
        return str(path)

    def host_volume(self, volume: VolumeBind) -> str:
        """A host volume's path is the node's choice, unless it lies inside another one that tasks may write to."""
        path = Path(volume.source)
        around = [Path(other.path) for other in self._host_volumes if not other.read_only]
        if not (outer := min((each for each in around if each in path.parents), default=None)):
            return volume.source
        return self._held(outer, path, volume.source, create=True, exposed=True, pin=True)

    def _in_allocation(self, path: Path, source: str, *, create: bool) -> str:
        # With no pins, no task beside this one may mount more than its own folder and alloc/, so those are safe.
        out_of_reach = path == self._root / "alloc" or path.is_relative_to(self._task_folder)
        exposed = self._has_company and not out_of_reach
        return self._held(self._root, path, source, create=create, exposed=exposed, pin=self._has_company)

    def _held(self, root: Path, path: Path, source: str, *, create: bool, exposed: bool, pin: bool) -> str:
        inner = PurePosixPath(path.relative_to(root))
        if pin and self._can_pin():
            with _opened(root, inner, create=create) as descriptor:
                return str(Pins(self._run).add(descriptor))
        if exposed and not self._permissions.volumes:
            raise RefusedError(
                f'a running task could swap "{source}" for a link, so mounting it needs a runner that is root and '
                "whose mounts the engine sees, or a node with SERAI_DOCKER_VOLUMES=true"
            )
        # The engine makes what is missing, or says so.
        with suppress(FileNotFoundError), _opened(root, inner, create=False):
            pass
        return str(path)


def _phases(task: Task) -> set[str]:
    """The parts of its allocation's life in which the task may be running."""
    hook = lifecycle.hook(task)
    if hook == "prestart" and lifecycle.is_sidecar(task):
        return {"prestart", "main"}
    return {"main" if hook == "poststart" else hook}


@contextmanager
def _opened(root: Path, path: PurePosixPath, *, create: bool) -> Iterator[int]:
    """A descriptor of the file or folder, reached through no link."""
    name = path.name or "."
    with confined.folder(root, path.parent, create=create) as parent:
        if create:
            with suppress(FileExistsError):
                os.mkdir(name, 0o755, dir_fd=parent)
        descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if stat.S_ISLNK(os.fstat(descriptor).st_mode):
            raise confined.EscapeError(f'"{path}" is a link, which may lead anywhere on the node')
        yield descriptor
    finally:
        os.close(descriptor)
