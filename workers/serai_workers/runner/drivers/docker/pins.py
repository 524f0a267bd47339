"""Mounting an open file or folder on a path that no task can reach, so that the engine gets that very one."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from docker.errors import APIError

from serai_workers.runner import syscalls
from serai_workers.runner.drivers.docker.engine import Engine, container_name
from serai_workers.runner.drivers.docker.podman import podman_call
from serai_workers.runner.drivers.protocol import Run
from serai_workers.runner.network.namespace import RUN_DIR


def run_key(run: Run) -> str:
    """A name for the run that, unlike its container's, is short enough for a file."""
    return f"{run.allocation_id}.{hashlib.sha256(run.task.name.encode()).hexdigest()[:12]}.{run.number}"


def trial_name(run: Run) -> str:
    return f"{container_name(run)}.trial"


class Pins:
    """One run's pinned mount sources."""

    def __init__(self, run: Run) -> None:
        self._run, self._folder = run, RUN_DIR / "mounts" / run_key(run)

    def add(self, descriptor: int) -> Path:
        path = self._new_place(is_folder=stat.S_ISDIR(os.fstat(descriptor).st_mode))
        syscalls.mount(f"/proc/self/fd/{descriptor}", path, syscalls.MS_BIND | syscalls.MS_REC)
        return path

    def _new_place(self, *, is_folder: bool) -> Path:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        path = self._folder / str(len(list(self._folder.iterdir())))
        if is_folder:
            path.mkdir()
        else:
            path.touch()
        return path

    def reach(self, engine: Engine, image: str) -> bool:
        """Whether this process may mount, and the engine then sees it: in another mount namespace it may not.

        The engine is asked to create a container with a source that exists only inside a new mount.
        """
        try:
            path = self._new_place(is_folder=True)
            syscalls.mount("tmpfs", path, 0, "tmpfs", "size=4k")
        except OSError:
            return False
        (path / "seen").mkdir()
        try:
            _create_with_mount(engine, trial_name(self._run), image, str(path / "seen"))
        except APIError as error:
            if str(path) in str(error.explanation):
                return False
            raise
        engine.remove(trial_name(self._run))
        return True

    def release(self) -> None:
        with suppress(FileNotFoundError, PermissionError):
            for path in self._folder.iterdir():
                with suppress(OSError):  # Nothing is mounted there.
                    # Or the mounts below it, such as a task's secrets, would also go where they came from.
                    syscalls.mount("none", path, syscalls.MS_REC | syscalls.MS_PRIVATE)
                    syscalls.unmount(path)
                if path.is_dir():
                    path.rmdir()
                else:
                    path.unlink()
            self._folder.rmdir()


def _create_with_mount(engine: Engine, name: str, image: str, source: str) -> None:
    """Raises `APIError` if the engine finds no such source."""
    if engine.is_podman:
        # Through Docker's API, Podman would make the source.
        mounts = [{"type": "bind", "source": source, "destination": "/seen"}]
        spec = {"name": name, "image": image, "command": ["never-run"], "netns": {"nsmode": "none"}, "mounts": mounts}
        podman_call(engine.api, "POST", "containers/create", json=spec, timeout=engine.api.timeout)
    else:
        host = {"NetworkMode": "none", "Mounts": [{"Type": "bind", "Source": source, "Target": "/seen"}]}
        engine.api.create_container_from_config({"Image": image, "Cmd": ["never-run"], "HostConfig": host}, name)
