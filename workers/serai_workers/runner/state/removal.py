"""Removing a folder whatever a task left in it: read-only parts, links, mounts, any depth."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path


def remove_tree(path: Path) -> None:
    """Removes all that it can, follows no link and enters no mount. Raises the first `OSError` if anything is left."""
    try:
        parent = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return
    try:
        remove_in(parent, path.name)
    finally:
        os.close(parent)


def remove_in(parent: int, name: str) -> None:
    """As `remove_tree`, in an open folder. One folder is held open at a time, so depth is no limit."""
    with suppress(OSError):
        _remove_entry(parent, name)
        return
    failure: OSError | None = None
    current = os.dup(parent)
    # For each folder on the way down, its identity and the entries that are left. The last entry is the one entered.
    trail = [(os.fstat(current), [name])]
    try:
        while trail[0][1]:
            if leaving := not trail[-1][1]:
                trail.pop()
                current = _switch(current, os.open("..", os.O_RDONLY | os.O_DIRECTORY, dir_fd=current))
                if not os.path.samestat(os.fstat(current), trail[-1][0]):
                    raise OSError(errno.EBUSY, "A folder was moved while it was being removed", name)
            names = trail[-1][1]
            try:
                _remove_entry(current, names[-1])
            except OSError as error:
                if not leaving and error.errno == errno.ENOTEMPTY:
                    try:
                        current = _switch(current, open_up(current, names[-1]))
                    except OSError as refusal:
                        error = refusal
                    else:
                        trail.append((os.fstat(current), os.listdir(current)))  # noqa: PTH208 - a descriptor
                        continue
                failure = failure or error
            names.pop()
    finally:
        os.close(current)
    if failure:
        raise failure


def open_up(parent: int, name: str) -> int:
    """A descriptor of the folder, whose owner is given back the rights to change it. A link is refused."""
    with suppress(PermissionError):
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        if os.fstat(folder).st_mode & stat.S_IRWXU == stat.S_IRWXU:
            return folder
        os.close(folder)
    handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if (mode := stat.S_IMODE(os.fstat(handle).st_mode)) & stat.S_IRWXU != stat.S_IRWXU:
            # By its name, it could have become a link meanwhile.
            with suppress(OSError):
                Path(f"/proc/self/fd/{handle}").chmod(mode | stat.S_IRWXU)
        return os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=handle)
    finally:
        os.close(handle)


def _remove_entry(parent: int, name: str) -> None:
    """Removes a file, a link or an empty folder. A folder with entries raises ENOTEMPTY, and a mount EBUSY."""
    with suppress(FileNotFoundError):
        try:
            os.unlink(name, dir_fd=parent)
        except IsADirectoryError:
            os.rmdir(name, dir_fd=parent)


def _switch(old: int, new: int) -> int:
    os.close(old)
    return new
