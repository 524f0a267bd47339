"""Making and removing a task's cgroup, under either version of the interface."""

import os
import signal
import time
from contextlib import suppress

from serai_workers.runner.supervisor.spec import CgroupSpec

DESTROY_TIMEOUT_S = 5


def create(spec: CgroupSpec) -> None:
    os.makedirs(spec["folder"], exist_ok=True)
    for name, value in spec["limits"].items():
        # The kernel leaves out the files of what it does not account for, such as swap.
        with suppress(FileNotFoundError):
            write(f"{spec['folder']}/{name}", value)


def write(path: str, value: str) -> None:
    """Writes to one of the kernel's files."""
    file = os.open(path, os.O_WRONLY)
    try:
        os.write(file, value.encode())
    finally:
        os.close(file)


def was_oom_killed(folder: str) -> bool:
    """Whether the kernel killed one of its processes for memory."""
    for name in ("memory.events", "memory.oom_control"):
        with suppress(OSError), open(f"{folder}/{name}") as file:
            return any(line.startswith("oom_kill ") and int(line.split()[1]) > 0 for line in file)
    return False


def peak_memory_bytes(folder: str) -> int:
    """The most that its processes have used together, with the files that they had cached. 0 if that is not kept."""
    for name in ("memory.max_usage_in_bytes", "memory.peak"):
        with suppress(OSError, ValueError), open(f"{folder}/{name}", "rb", 0) as file:
            return int(file.read())
    return 0


def members(folder: str) -> set[int]:
    """The IDs of the other processes in it."""
    with suppress(OSError), open(f"{folder}/cgroup.procs") as listed:
        # A member from another PID namespace shows as 0, which would mean our own process group.
        # The thread that started the task may not have left yet.
        return set(map(int, listed)) - {0, os.getpid()}
    return set()


def destroy(folder: str) -> None:
    """Kill what is left in it, which includes daemons that left the task's process group."""
    deadline = time.monotonic() + DESTROY_TIMEOUT_S
    while os.path.isdir(folder) and time.monotonic() < deadline:
        try:
            os.rmdir(folder)
        except OSError:
            with suppress(OSError):
                for pid in members(folder):
                    os.kill(pid, signal.SIGKILL)
                # Those of operators' commands.
                for name in os.listdir(folder):
                    if name.startswith("exec."):
                        destroy(f"{folder}/{name}")
            time.sleep(0.005)
