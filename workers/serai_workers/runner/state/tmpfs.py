"""Folders that are held in memory, so that the secrets in them never reach a disk."""

import os
from contextlib import suppress
from pathlib import Path

from serai_workers.runner import syscalls


def mount(folder: int, size_mb: int, mode: int) -> None:
    """Mounts a tmpfs on the open folder. Raises `OSError` where this process may not."""
    flags, options = syscalls.MS_NOSUID | syscalls.MS_NODEV, f"size={size_mb}m,mode={mode:o}"
    target = Path(f"/proc/self/fd/{folder}")
    try:
        syscalls.mount("tmpfs", target, flags, "tmpfs", f"{options},noswap")
    except OSError:  # noswap came with Linux 6.4.
        syscalls.mount("tmpfs", target, flags, "tmpfs", options)


def is_mounted(parent: int, name: str) -> bool:
    with suppress(FileNotFoundError):
        return os.stat(name, dir_fd=parent, follow_symlinks=False).st_dev != os.fstat(parent).st_dev
    return False


def unmount(parent: int, name: str) -> None:
    if is_mounted(parent, name):
        syscalls.unmount(Path(f"/proc/self/fd/{parent}/{name}"))


def mount_id(descriptor: int) -> bytes:
    """Of the mount that an open file is on."""
    return Path(f"/proc/self/fdinfo/{descriptor}").read_bytes().partition(b"mnt_id:")[2].split()[0]


def propagates(folder: int) -> bool:
    """Whether a mount on the open folder shows in other mount namespaces, such as a container engine's."""
    own = mount_id(folder)
    mounts = (line.partition(b" - ")[0].split() for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return any(tag.startswith(b"shared:") for fields in mounts if fields[0] == own for tag in fields[6:])
