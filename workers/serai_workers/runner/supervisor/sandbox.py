"""A task's sandbox: bubblewrap makes its namespaces and mounts, and the task's process then enters them.

The task is not started by bubblewrap. So it is its supervisor's own child, is not PID 1, and gets signals as usual.
"""

import json
import os
import signal
from collections.abc import Iterable

from serai_workers.runner import syscalls
from serai_workers.runner.supervisor.spec import Bind, SandboxSpec

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
_INFO = 100
"""Bubblewrap's descriptor for the sandbox's ID, above any that a supervisor has open."""


def create(command: list[str]) -> int:
    """Returns the ID of the sandbox's first process. The sandbox, and all in it, ends with this process."""
    (stdin, keep_open), (echo, stdout), (errors, stderr), (info, info_out) = (os.pipe() for _ in range(4))
    theirs = {0: stdin, 1: stdout, 2: stderr, _INFO: info_out}
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in theirs.items()]
    argv = [command[0], "--info-fd", str(_INFO), *command[1:]]
    os.write(keep_open, b"!")
    # The sandbox ends with its `cat`, which a `killall cat` on the host should not reach.
    blocked = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    os.posix_spawn(command[0], argv, {"PATH": os.defpath}, file_actions=actions, setsid=True, setsigmask=blocked)
    for descriptor in theirs.values():
        os.close(descriptor)
    with open(echo, "rb", 0) as echoed, open(errors, errors="replace") as failure, open(info, "rb", 0) as details:
        if not echoed.read(1):
            raise OSError(failure.read().strip() or "bubblewrap ended")
        return int(json.loads(details.read(4096))["child-pid"])


def open_namespaces(pid: int) -> list[int]:
    """Makes this process's later children start in the sandbox's PID namespace, and returns its other ones."""
    syscalls.setns(os.open(f"/proc/{pid}/ns/pid", os.O_RDONLY), 0)
    return [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("ipc", "mnt")]


def enter(namespaces: Iterable[int], spec: SandboxSpec, *, keep: int) -> None:
    """Enters the sandbox's root. The current folder stays outside it, at the top of what bubblewrap mounted."""
    for namespace in namespaces:
        syscalls.setns(namespace, 0)
    # Through /proc/self/fd, any path of the job's could lead to a folder that the supervisor has open.
    os.closerange(3, keep)
    os.closerange(keep + 1, os.sysconf("SC_OPEN_MAX"))
    for path in spec["private"]:
        syscalls.mount("none", path, syscalls.MS_REC | syscalls.MS_PRIVATE)
    # These are the host's own files, whose owner a task could change. They can still be written to.
    for device in (*_DEVICES, *spec["devices"]):
        flags = syscalls.MS_BIND | syscalls.MS_REMOUNT | syscalls.MS_RDONLY | syscalls.MS_NOSUID
        syscalls.mount("none", device, flags)
    os.chroot(spec["root"])


def bind(mount: Bind) -> None:
    """Shows one of bubblewrap's mounts in the root. A link in the target's path can lead nowhere but the sandbox."""
    syscalls.mount(f".{mount['source']}", mount["target"], syscalls.MS_BIND | syscalls.MS_REC)
