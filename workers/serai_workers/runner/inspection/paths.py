"""Finding what an operator's path names, without leaving the allocation's folder or entering a task's secrets.

A task can change its folders at any moment. So the kernel is never given more than one name at a time and follows
no link, and what was checked is what is read: a descriptor, and not a path.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError
from serai_workers.runner.state.tmpfs import mount_id

MAX_LINKS = 16
MAX_DEPTH = 128
_SECRET_FOLDERS = ("secrets", "private")


class Found(NamedTuple):
    descriptor: int
    """Opened with O_PATH, which neither waits for a pipe nor wakes a device."""
    parts: tuple[str, ...]
    """Where it really is, under the allocation's folder."""

    def open(self) -> int:
        return os.open(f"/proc/self/fd/{self.descriptor}", os.O_RDONLY | os.O_NONBLOCK)


def is_secret(parts: Sequence[str]) -> bool:
    return len(parts) > 1 and parts[0] != "alloc" and parts[1].casefold() in _SECRET_FOLDERS


@contextmanager
def find(root: Path, path: str) -> Iterator[Found]:
    """Follows the links that stay inside `root`. Raises PermissionDeniedError at any step out of it."""
    outside = PermissionDeniedError(f'"{path}" leads out of the allocation\'s folder.')
    with ExitStack() as stack:
        trail: list[Found] = []
        stack.callback(_go_back, trail, 0)
        trail.append(Found(_open(root, None, path), ()))
        left, links, own_mount = path.split("/")[::-1], 0, mount_id(trail[0].descriptor)
        while left:
            if (name := left.pop()) == "..":
                if len(trail) == 1:
                    raise outside
                _go_back(trail, len(trail) - 1)
            elif name not in ("", "."):
                if is_secret(parts := (*trail[-1].parts, name)):
                    raise PermissionDeniedError(f'"{path}" is among a task\'s secrets, which are never shown.')
                trail.append(found := Found(_open(name, trail[-1].descriptor, path), parts))
                if mount_id(found.descriptor) != own_mount:
                    raise outside
                if stat.S_ISLNK(os.fstat(found.descriptor).st_mode):
                    target, links = PurePosixPath(os.readlink("", dir_fd=found.descriptor)), links + 1
                    if target.is_absolute() and not target.is_relative_to(root):
                        raise outside
                    _go_back(trail, 1 if target.is_absolute() else len(trail) - 1)
                    left += reversed((target.relative_to(root) if target.is_absolute() else target).parts)
                if links > MAX_LINKS or len(trail) > MAX_DEPTH:
                    raise SeraiError(f'"{path}" leads through more than {MAX_LINKS} links or {MAX_DEPTH} folders.')
        yield trail[-1]


def _open(name: str | Path, parent: int | None, path: str) -> int:
    try:
        return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(f'The allocation has no file "{path}".') from None


def _go_back(trail: list[Found], length: int) -> None:
    while len(trail) > length:
        os.close(trail.pop().descriptor)
