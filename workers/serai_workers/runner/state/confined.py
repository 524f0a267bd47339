"""Reading and writing inside an allocation's folder, and never outside it.

A task can put a link anywhere in its folders, at any moment, and the runner is often root. So a path is walked one
open folder at a time, and no link is followed.
"""

import errno
import os
import posixpath
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from serai.model.problem import SeraiError

Owner = tuple[int, int]
"""A user and a group ID; -1 leaves one as it is."""

UNCHANGED: Owner = (-1, -1)


class EscapeError(SeraiError):
    """A path leads out of the allocation's folder."""


def locate(root: Path, start: Path, path: str) -> PurePosixPath:
    """Where `path`, as a job wrote it, lies under `root`. It counts from `start`, even with a leading slash."""
    if not PurePosixPath(path).is_relative_to(root):
        path = f"{start}/{path}"
    found = PurePosixPath(posixpath.normpath(path))
    if "\0" in path or not found.is_relative_to(root):
        raise EscapeError(f'"{path.removeprefix(f"{start}/")}" is outside the allocation\'s folder')
    return found.relative_to(root)


@contextmanager
def folder(root: Path, path: PurePosixPath, *, create: bool = False, owner: Owner = UNCHANGED) -> Iterator[int]:
    """A descriptor of the folder at `path`."""
    current = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in path.parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, 0o755, dir_fd=current)
                    if owner != UNCHANGED:
                        os.chown(part, *owner, dir_fd=current, follow_symlinks=False)
            inner = enter(current, part, path)
            os.close(current)
            current = inner
        yield current
    finally:
        os.close(current)


def enter(parent: int, name: str, path: PurePosixPath | str) -> int:
    """Opens a folder in an open one. `path` is for the message."""
    try:
        return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    except NotADirectoryError:
        raise EscapeError(f'"{name}" in "{path}" is a link or a file, and not a folder') from None


def open_in(parent: int, name: str) -> BinaryIO:
    try:
        # Without O_NONBLOCK, opening a pipe would wait for ever.
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise EscapeError(f'"{name}" is a link, which may lead out of the allocation\'s folder') from None
        raise
    # A container can make a device file, through which the runner would read the host's disk.
    if stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFBLK, stat.S_IFCHR):
        os.close(descriptor)
        raise EscapeError(f'"{name}" is a device, which leads out of the allocation\'s folder')
    return os.fdopen(descriptor, "rb")


def read(root: Path, path: PurePosixPath, max_bytes: int) -> bytes:
    with folder(root, path.parent) as parent, open_in(parent, path.name) as file:
        data = file.read(max_bytes + 1) or b""
    if len(data) > max_bytes:
        raise SeraiError(f'"{path}" is larger than {max_bytes} bytes')
    return data


def write(
    root: Path,
    path: PurePosixPath,
    content: BinaryIO,
    mode: int = 0o644,
    owner: Owner = UNCHANGED,
    modified_at: float | None = None,
) -> None:
    """Replaces whatever is there in one step, so a running task sees the old file or the new one."""
    scratch = f".{os.urandom(8).hex()}"
    with folder(root, path.parent, create=True, owner=owner) as parent:
        try:
            with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
                shutil.copyfileobj(content, file)
                os.fchown(file.fileno(), *owner)
                os.fchmod(file.fileno(), mode & 0o777)
                if modified_at is not None:
                    file.flush()
                    with suppress(OverflowError, ValueError):
                        os.utime(file.fileno(), (modified_at, modified_at))
            os.rename(scratch, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(scratch, dir_fd=parent)


def link(root: Path, path: PurePosixPath, target: str, owner: Owner = UNCHANGED) -> None:
    with folder(root, path.parent, create=True, owner=owner) as parent:
        with suppress(FileNotFoundError):
            os.unlink(path.name, dir_fd=parent)
        os.symlink(target, path.name, dir_fd=parent)
        os.chown(path.name, *owner, dir_fd=parent, follow_symlinks=False)
