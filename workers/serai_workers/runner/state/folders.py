"""Where an allocation's files are.

allocations/<id>/alloc/{data,logs,tmp}     shared by its tasks
allocations/<id>/<task>/{local,secrets,tmp}
allocations/.migrated/<id>/                a disk that has come from another node, until it is moved in
runner/<id>/                               the runner's own records, out of every task's reach
runner/<id>/private.<task>/                the task's tokens, leases and what its templates set
"""

import errno
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Self

from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined, removal, tmpfs
from serai_workers.runner.state.local_state import ASSIGNMENT

_SHARED, _LOGS = PurePosixPath("alloc"), PurePosixPath("alloc/logs")
_STICKY_AND_OPEN = 0o1777
_LONGEST_NAME_BYTES = 255
_PRIVATE_MB = 64


@lru_cache
def _parents(data_dir: Path) -> tuple[Path, Path]:
    return data_dir / "allocations", data_dir / "runner"


@dataclass(frozen=True)
class Folders:
    """One allocation's two folders: `root` for its tasks, and `state_dir` for the runner's records."""

    root: Path
    state_dir: Path

    @classmethod
    def of(cls, data_dir: Path, allocation_id: str) -> Self:
        roots, state_dirs = _parents(data_dir)
        return cls(roots / allocation_id, state_dirs / allocation_id)

    @property
    def shared(self) -> Path:
        return self.root / "alloc"

    @property
    def migrated(self) -> Path:
        """It is beside `root`, since a folder cannot be moved from one mount to another."""
        return self.root.parent / ".migrated" / self.root.name

    @property
    def migrating(self) -> Path:
        """What becomes `migrated` once it is whole."""
        return self.migrated.with_suffix(".partial")

    def task(self, name: str) -> Path:
        if name in ("", ".", "..", "alloc") or "/" in name or "\0" in name:
            raise RefusedError(f'"{name}" cannot be the name of a task\'s folder')
        return self.root / name

    def private(self, task: str) -> Path:
        return self.state_dir / f"private.{task}"

    def logs(self) -> AbstractContextManager[int]:
        return confined.folder(self.root, _LOGS)

    def make(self, task: str) -> None:
        """Makes a task's folders. A container's user is unknown, so any user may write to the inner ones."""
        try:
            self.root.mkdir(0o711, exist_ok=True)
        except FileNotFoundError:
            self.root.parent.mkdir(0o711, parents=True, exist_ok=True)
            self.root.mkdir(0o711, exist_ok=True)
        self.task(task).mkdir(0o700, exist_ok=True)
        with confined.folder(self.root, _SHARED, create=True) as shared:
            os.fchmod(shared, _STICKY_AND_OPEN)
            _make_in(shared, "alloc", {"data": 0o777, "tmp": _STICKY_AND_OPEN, "logs": None})
        with confined.folder(self.root, PurePosixPath(task)) as own:
            _make_in(own, task, {"local": 0o777, "secrets": 0o777, "tmp": _STICKY_AND_OPEN})

    def hold_secrets_in_memory(self, task: str, size_mb: int, *, for_engine: bool) -> bool:
        """Mounts a tmpfs on the task's secrets and private folders, and returns whether it did.

        It does not where it may not, where they hold files, or where a container engine might not see the mount.
        """
        self.private(task).mkdir(0o700, exist_ok=True)
        with (
            confined.folder(self.root, PurePosixPath(task)) as parent,
            confined.folder(self.root, PurePosixPath(task, "secrets")) as secrets,
            confined.folder(self.private(task), PurePosixPath()) as private,
        ):
            in_use = tmpfs.is_mounted(parent, "secrets") or os.listdir(secrets) or os.listdir(private)  # noqa: PTH208
            if in_use or (for_engine and not tmpfs.propagates(secrets)):
                return False
            try:
                # First, so that the record of what is in `secrets/` never outlasts it.
                tmpfs.mount(private, _PRIVATE_MB, 0o700)
                tmpfs.mount(secrets, size_mb, 0o777)
            except OSError:
                return False
        return True

    def inherit(self, previous: "Folders", tasks: list[str]) -> list[OSError]:
        """Moves in the data folders of `previous`, but not onto one that has files. Returns the errors."""
        for task in tasks:
            self.make(task)
        failures = []
        for path in map(PurePosixPath, ("alloc/data", *(f"{task}/local" for task in tasks))):
            try:
                with ExitStack() as stack, confined.folder(self.root, path.parent) as target:
                    previous._opened_up(path, stack)
                    source = previous._opened_up(path.parent, stack)
                    os.rename(path.name, path.name, src_dir_fd=source, dst_dir_fd=target)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST):
                    failures.append(error)
        return failures

    def remove_secrets(self, task: str) -> None:
        """Removes the task's secrets and private folders. Raises `OSError` if anything is left."""
        try:
            self._on_secrets(task, _unmount_and_remove)
        except OSError:
            self.unmount_secrets(task)  # One folder that stays must not leave the other mounted.
            raise

    def unmount_secrets(self, task: str) -> None:
        self._on_secrets(task, tmpfs.unmount)

    def _on_secrets(self, task: str, action: Callable[[int, str], None]) -> None:
        if "/" in task or "\0" in task:
            return
        with suppress(FileNotFoundError), confined.folder(self.state_dir, PurePosixPath()) as state_dir:
            if len(os.fsencode(name := self.private(task).name)) <= _LONGEST_NAME_BYTES:
                action(state_dir, name)
        with suppress(FileNotFoundError, NotADirectoryError, RefusedError), ExitStack() as stack:
            if len(os.fsencode(task)) <= _LONGEST_NAME_BYTES:
                action(self._opened_up(PurePosixPath(self.task(task).name), stack), "secrets")

    def _opened_up(self, path: PurePosixPath, stack: ExitStack) -> int:
        """Opens a folder, and makes it and those above it writable, since a task may have made them read-only."""
        folder = stack.enter_context(confined.folder(self.root.parent, PurePosixPath()))
        for name in (self.root.name, *path.parts):
            folder = removal.open_up(folder, name)
            stack.callback(os.close, folder)
        return folder

    def remove(self) -> None:
        """Removes both folders, or raises `OSError`. The state goes last, so that a later runner tries again too."""
        for private in self.state_dir.glob("private.*"):
            self.unmount_secrets(private.name.removeprefix("private."))
        for folder in (self.migrating, self.migrated, self.root):
            removal.remove_tree(folder)
        # An assignment that outlasted the other records would look like work that has yet to start.
        removal.remove_tree(self.state_dir / ASSIGNMENT)
        removal.remove_tree(self.state_dir)


def _make_in(parent: int, shown_as: str, modes: dict[str, int | None]) -> None:
    for name, mode in modes.items():
        with suppress(FileExistsError):
            os.mkdir(name, 0o755, dir_fd=parent)
        folder = confined.enter(parent, name, f"{shown_as}/{name}")
        try:
            if mode:
                os.fchmod(folder, mode)
        finally:
            os.close(folder)


def _unmount_and_remove(parent: int, name: str) -> None:
    tmpfs.unmount(parent, name)
    removal.remove_in(parent, name)
