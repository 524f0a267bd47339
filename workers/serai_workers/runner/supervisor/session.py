"""What a supervisor does for an operator's command: it ends the command, and all that it started, with the session.

The runner keeps the order's socket open for as long as the session lasts, so its death ends the command too. The
supervisor answers there in lines of JSON: `{}` or `{"error": ...}` for the start, and `{"code": ...}` for the end.
"""

import json
import os
import select
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress

from serai_workers.runner import syscalls
from serai_workers.runner.supervisor import cgroup, offspring
from serai_workers.runner.supervisor.spawn import GatedProcess
from serai_workers.runner.supervisor.spec import Ended, SessionSpec

_SET_CHILD_SUBREAPER = 36


def attend(spec: SessionSpec, channel: socket.socket, signals: int, streams: Sequence[int]) -> None:
    """`streams` are the command's standard input, output and error."""
    if "process" not in spec:
        _guard_container(spec["mark"].encode(), channel)
        return
    process, own_pid, pid = spec["process"], os.getpid(), 0
    # The first is the command's own, inside one of the task's. Nothing can leave it, even by becoming a daemon.
    own_cgroups = [group["folder"] for group in process["cgroups"][:1]]
    syscalls.prctl(_SET_CHILD_SUBREAPER, 1)
    try:
        for folder in own_cgroups:
            os.mkdir(folder)
        child = GatedProcess(process, streams)
        for descriptor in streams:
            os.close(descriptor)
        if not (ended := child.release()):
            _tell(channel, Ended())
            ended = _wait(pid := child.pid, channel, signals)
    except OSError as error:
        ended = Ended(error=f"the command could not be set up: {error}")
    members = {member for folder in own_cgroups for member in cgroup.members(folder)}
    offspring.end_all(lambda each: each.parent == own_pid or each.pid in members)
    for folder in own_cgroups:
        cgroup.destroy(folder)
    if not ended:
        os.kill(pid, signal.SIGKILL)
        ended = Ended(code=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    _tell(channel, ended)


def _wait(pid: int, channel: socket.socket, signals: int) -> Ended | None:
    """How the command ended, or None if it is to be ended."""
    while channel.fileno() not in select.select([channel.fileno(), signals], [], [])[0]:
        if set(os.read(signals, 4096)) != {signal.SIGCHLD}:
            break
        while (waited := os.waitpid(-1, os.WNOHANG))[0]:
            if waited[0] == pid:
                return Ended(code=os.waitstatus_to_exitcode(waited[1]))
    return None


def _guard_container(mark: bytes, channel: socket.socket) -> None:
    """An engine cannot end a command that it runs. The runner sends its process ID, if this machine shows it."""
    _tell(channel, Ended())
    leader, mounts = 0, ""
    with suppress(OSError):
        while text := channel.recv(64):
            with suppress(OSError):
                leader, mounts = int(text), os.readlink(f"/proc/{int(text)}/ns/mnt")

    def is_of_command(each: offspring.Listed) -> bool:
        with suppress(OSError), open(f"/proc/{each.pid}/environ", "rb", 0) as file:
            in_session = leader in (each.pid, each.session) and os.readlink(f"/proc/{each.pid}/ns/mnt") == mounts
            return in_session or mark in file.read()
        return False

    offspring.end_all(is_of_command)


def _tell(channel: socket.socket, news: Ended) -> None:
    with suppress(OSError):
        channel.sendall(json.dumps(news).encode() + b"\n")
