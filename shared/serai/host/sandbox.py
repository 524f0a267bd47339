"""The command with which bubblewrap makes a sandbox, and what this machine has for one."""

import ctypes
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from serai.model.problem import SeraiError

HOST_FOLDERS = ("/bin", "/etc", "/lib", "/lib32", "/lib64", "/sbin", "/usr", "/run/resolvconf", "/run/systemd/resolve")
_KERNEL_SECRETS = ("/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware")
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ASK_VERSION = 444, 1


def within(path: str, folders: Iterable[str]) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in folders)


def outermost(paths: Iterable[str]) -> list[str]:
    """Those that lie within no other, in order."""
    found: list[str] = []
    for path in sorted(paths):
        if not within(path, found):
            found.append(path)
    return found


def host_paths(more: Sequence[str] = ()) -> list[str]:
    """The host's paths that a task sees: those that exist, and what they link to, with none inside another."""
    wanted = {*HOST_FOLDERS, *more}
    wanted |= {os.path.realpath(path) for path in (*wanted, "/etc/resolv.conf")}
    return outermost(path for path in wanted if path != "/" and Path(path).exists())


def showing(paths: Iterable[str], *, writable: bool = False) -> Iterator[str]:
    """Bubblewrap's options that show the host's paths where they are. A link stays one."""
    for path in paths:
        # The folders that bubblewrap makes unasked are for root alone.
        yield from ("--dir", str(Path(path).parent))
        if Path(path).is_symlink():
            yield from ("--symlink", os.path.realpath(path), path)
        else:
            yield from ("--bind" if writable else "--ro-bind", path, path)


def showing_devices(paths: Iterable[str]) -> Iterator[str]:
    """Bubblewrap's options that show the host's device files where they are."""
    for path in paths:
        yield from ("--dir", str(Path(path).parent), "--dev-bind", path, path)


def hiding(paths: Iterable[str]) -> Iterator[str]:
    """Bubblewrap's options that cover paths with an empty folder, or with a file that cannot be opened."""
    for path in paths:
        if Path(path).is_dir():
            yield from ("--tmpfs", path)
        elif Path(path).exists():
            yield from ("--ro-bind", os.devnull, path)


def command(mounts: Iterable[str], *, own_pids: bool = True, own_ipc: bool = True) -> list[str]:
    """The command that makes a sandbox, and keeps it until its input ends. Once it is ready, it echoes that input."""
    ipc = ("--unshare-ipc", "--mqueue", "/dev/mqueue", "--perms", "1777", "--tmpfs", "/dev/shm")
    return [
        *(str(find_bubblewrap()), "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys"),
        *(("--unshare-pid",) if own_pids else ()),
        *(ipc if own_ipc else ("--bind", "/dev/shm", "/dev/shm")),
        *hiding(_KERNEL_SECRETS),
        *mounts,
        "cat",
    ]


def find_bubblewrap() -> Path:
    if not (found := shutil.which("bwrap")):
        raise SeraiError("bubblewrap is not installed, so there is no bwrap on PATH")
    return Path(found)


def has_landlock() -> bool:
    return bool(ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, 0, _LANDLOCK_ASK_VERSION) > 0)


def find_java() -> Path:
    """The real path of the `java` in JAVA_HOME, or else on PATH."""
    home = os.environ.get("JAVA_HOME")
    if not (found := shutil.which("java", path=f"{home}/bin" if home else None)):
        raise SeraiError(f"there is no java {'in JAVA_HOME' if home else 'on PATH'}")
    return Path(found).resolve()
