"""Making a task's folder its root, with the host's folders mounted in it. Nothing is copied."""

import os
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from serai.host.sandbox import within
from serai_workers.runner.state import confined
from serai_workers.runner.supervisor.spec import Bind

WHOLE_SANDBOX = "/.host"
"""Where a task finds the host's side of a folder in which it has files of its own."""
_SYSTEM = ("/proc", "/dev", "/sys", "/alloc")
_OPEN_TO_ALL = stat.S_IROTH | stat.S_IXOTH


def place_of(task: str, path: str) -> PurePosixPath:
    """Where a path that the task sees is in the allocation's folder."""
    return PurePosixPath("" if within(path, ["/alloc"]) else task, path.lstrip("/"))


def make_mount_point(root: Path, path: PurePosixPath, owner: confined.Owner, *, is_folder: bool) -> None:
    with confined.folder(root, path if is_folder else path.parent, create=True, owner=owner) as parent:
        if not is_folder:
            with suppress(FileExistsError):
                os.mknod(path.name, stat.S_IFREG | 0o644, dir_fd=parent)


class OwnRoot:
    """Every path is walked without following a link, since an earlier run of the task may have left any."""

    def __init__(self, allocation: Path, task: str, owner: confined.Owner) -> None:
        self._allocation, self._task, self._owner = allocation, task, owner

    def lay_out(self, host_paths: Sequence[str], hidden: Sequence[str], targets: dict[str, str]) -> list[Bind]:
        """Makes the mount points, also for `targets`, which gives each one's source. Returns the system's binds."""
        for target, source in targets.items():
            if not (Path(target).exists() and within(os.path.realpath(target), host_paths)):
                self._mount_point(place_of(self._task, target), is_folder=Path(source).is_dir())
        mounted, merged = list(_SYSTEM), False
        for path in host_paths:
            if Path(path).is_dir() and self._has_files(path):
                self._merge(path, skipped={*hidden, *targets})
                merged = True
            elif Path(path).is_symlink():
                self._link(path)
            else:
                mounted.append(path)
        sources = ({WHOLE_SANDBOX: "/"} if merged else {}) | {path: path for path in mounted}
        for target, source in sources.items():
            self._mount_point(self._own(target), is_folder=target in _SYSTEM or Path(source).is_dir())
        return [Bind(source=source, target=target, read_only=False) for target, source in sources.items()]

    def _own(self, path: str) -> PurePosixPath:
        return PurePosixPath(self._task, path.lstrip("/"))

    def _mount_point(self, path: PurePosixPath, *, is_folder: bool) -> None:
        make_mount_point(self._allocation, path, self._owner, is_folder=is_folder)

    def _has_files(self, path: str) -> bool:
        with (
            suppress(FileNotFoundError, confined.EscapeError),
            confined.folder(self._allocation, self._own(path)) as own,
        ):
            return bool(os.listdir(own))  # noqa: PTH208
        return False

    def _link(self, path: str) -> None:
        place = self._own(path)
        with confined.folder(self._allocation, place.parent, create=True, owner=self._owner) as parent:
            with suppress(OSError):
                os.rmdir(place.name, dir_fd=parent)
            with suppress(FileExistsError):
                os.symlink(os.path.realpath(path), place.name, dir_fd=parent)

    def _merge(self, path: str, skipped: Collection[str]) -> None:
        """Adds a link for each of the host's entries that the task's own folder of that name lacks."""
        host = Path(path)
        if (
            not host.is_dir()
            or host.stat().st_mode & _OPEN_TO_ALL != _OPEN_TO_ALL
            or within(os.path.realpath(path), skipped)
        ):
            return
        with suppress(confined.EscapeError), confined.folder(self._allocation, self._own(path)) as own:
            for entry in host.iterdir():
                try:
                    os.symlink(f"{WHOLE_SANDBOX}{entry}", entry.name, dir_fd=own)
                except FileExistsError:
                    if stat.S_ISDIR(os.stat(entry.name, dir_fd=own, follow_symlinks=False).st_mode):
                        self._merge(str(entry), skipped)
