"""Where an allocation's files are.

allocations/<id>/alloc/{data,logs,tmp}     shared by its tasks
allocations/<id>/<task>/{local,secrets,tmp}
runner/<id>/                               the runner's own notes, out of every task's reach
"""

import os
import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from serai.model.problem import SeraiError
from serai_workers.runner import confined
from serai_workers.runner.errors import RefusedError

_LOGS = PurePosixPath("alloc/logs")
_STICKY_AND_OPEN = 0o1777


@dataclass(frozen=True)
class Folders:
    root: Path
    notes: Path

    @classmethod
    def of(cls, data_dir: Path, allocation_id: str) -> Self:
        return cls(data_dir / "allocations" / allocation_id, data_dir / "runner" / allocation_id)

    @property
    def shared(self) -> Path:
        return self.root / "alloc"

    def task(self, name: str) -> Path:
        if name in ("", ".", "..", "alloc") or "/" in name or "\0" in name:
            raise RefusedError(f'"{name}" cannot be the name of a task\'s folder')
        return self.root / name

    def logs(self) -> AbstractContextManager[int]:
        return confined.folder(self.root, _LOGS)

    def make(self, task: str) -> None:
        """A container's user is not known here, so the inner folders are open to all, and the task's folder is shut."""
        self.root.parent.mkdir(0o711, parents=True, exist_ok=True)
        self.root.mkdir(0o711, exist_ok=True)
        self.task(task).mkdir(0o700, exist_ok=True)
        for path in ("alloc", "alloc/data", "alloc/tmp", f"{task}/local", f"{task}/secrets", f"{task}/tmp"):
            with confined.folder(self.root, PurePosixPath(path), create=True) as folder:
                os.fchmod(folder, _STICKY_AND_OPEN if path.endswith(("alloc", "tmp")) else 0o777)
        with confined.folder(self.root, _LOGS, create=True):
            pass

    def inherit(self, previous: "Folders", tasks: list[str]) -> None:
        """Take over the data of the allocation that this one replaces."""
        for task in tasks:
            self.make(task)
        for path in map(PurePosixPath, ("alloc/data", *(f"{task}/local" for task in tasks))):
            with (
                suppress(FileNotFoundError),
                confined.folder(previous.root, path.parent) as source,
                confined.folder(self.root, path.parent) as target,
            ):
                os.rename(path.name, path.name, src_dir_fd=source, dst_dir_fd=target)

    def remove_secrets(self, task: str) -> None:
        with suppress(OSError, SeraiError), confined.folder(self.root, PurePosixPath(self.task(task).name)) as folder:
            shutil.rmtree("secrets", ignore_errors=True, dir_fd=folder)

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.rmtree(self.notes, ignore_errors=True)
