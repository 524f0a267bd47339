"""Network namespaces that outlive the runner, because each is mounted on a file."""

import fcntl
import socket
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import structlog

from serai_workers.runner import syscalls

T = TypeVar("T")

log = structlog.get_logger()

RUN_DIR = Path("/run/serai")
"""Emptied at boot, as namespaces and firewall rules are. Runners on one machine share it, as they do the bridge."""

SYSCTLS = {"net/ipv4/ip_unprivileged_port_start": "0", "net/ipv4/ping_group_range": "0 2147483647"}
"""What Docker sets in its own namespaces, and images rely on: any user may listen on a low port, and ping."""

_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def create(path: Path) -> None:
    """Creates a namespace with loopback up and nothing else, and mounts it on `path`."""

    def make() -> None:
        syscalls.unshare(syscalls.CLONE_NEWNET)
        _bring_loopback_up()
        _set_sysctls()
        syscalls.mount("/proc/thread-self/ns/net", path, syscalls.MS_BIND)

    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o444)
    _on_new_thread(make)


def _set_sysctls() -> None:
    for name, value in SYSCTLS.items():
        try:
            Path("/proc/sys", name).write_text(value)
        except OSError as error:  # As in a user namespace, which has fewer groups. Most tasks need neither setting.
            log.warning("could not set a sysctl in a group's network", sysctl=name, reason=error.strerror)


def try_creating() -> None:
    """Raises OSError unless this process may make namespaces and mounts. Nothing is left behind."""

    def attempt() -> None:
        syscalls.unshare(syscalls.CLONE_NEWNET | syscalls.CLONE_NEWNS)
        _bring_loopback_up()
        syscalls.mount("none", "/proc", syscalls.MS_SLAVE)

    _on_new_thread(attempt)


def _bring_loopback_up() -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def exists(path: Path) -> bool:
    """Whether a namespace is mounted on `path`. A crash can leave the file without one."""
    try:
        return path.stat().st_dev == Path("/proc/self/ns/net").stat().st_dev
    except FileNotFoundError:
        return False


def remove(path: Path) -> None:
    while exists(path):
        syscalls.unmount(path)
    path.unlink(missing_ok=True)


def inside(path: Path, function: Callable[[], T]) -> T:
    """Call a function in the namespace. A socket that it opens stays there."""

    def enter() -> T:
        with path.open("rb") as file:
            syscalls.setns(file.fileno(), syscalls.CLONE_NEWNET)
        return function()

    return _on_new_thread(enter)


def _on_new_thread(function: Callable[[], T]) -> T:
    """Calls a function on a thread that then ends, so that no thread is left in the wrong namespace."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()
