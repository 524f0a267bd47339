"""What a task has used so far, from its cgroups or, where it has none, from its processes."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from serai.host import cgroups as host_cgroups
from serai_workers.runner.supervisor import cgroup

_V1_CONTROLLERS = ("memory", "cpuacct")
_TICKS_PER_S, _PAGE_BYTES = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")


class Reading(NamedTuple):
    cpu_s: float
    """Since the run began. Where it is summed over processes, it falls when one ends outside its parent's sight."""
    memory_bytes: int
    """The working set."""
    peak_memory_bytes: int = 0
    """0 where the kernel does not keep it."""


def of_cgroups(folders: Iterable[str]) -> Reading | None:
    """`folders` is one under cgroup v2, and one for each controller under v1. None if none accounts for memory."""
    folders = list(folders)
    for folder in folders:
        if (used := _number(f"{folder}/memory.current", f"{folder}/memory.usage_in_bytes")) is not None:
            cpu_s = next((found for found in map(_cpu_s, folders) if found is not None), None)
            if cpu_s is None:  # Under v1, cpuacct may be mounted apart from cpu.
                cpu_s = _of_processes(map(int, _text(f"{folder}/cgroup.procs").split())).cpu_s
            return Reading(cpu_s, _working_set(used, _table(f"{folder}/memory.stat")), cgroup.peak_memory_bytes(folder))
    return None


def of_family(pid: int) -> Reading | None:
    """A process and all that descend from it. None once it has ended."""
    found = _of_processes(_family(pid))
    return found if found.memory_bytes else None


def of_engine(stats: Mapping[str, Any]) -> Reading | None:
    """From the Docker API's statistics. None for a container that has ended, or has no cgroup."""
    memory = stats.get("memory_stats") or {}
    if not (used := memory.get("usage")):
        return None
    cpu_ns = ((stats.get("cpu_stats") or {}).get("cpu_usage") or {}).get("total_usage") or 0
    return Reading(cpu_ns / 1e9, _working_set(used, memory.get("stats") or {}), memory.get("max_usage") or used)


def container_cgroups(pid: int, container_id: str, root: Path = Path("/")) -> list[str]:
    """The cgroups of a container's first process. Empty where the engine's processes or cgroups are out of sight."""
    found, unified = [], host_cgroups.unified(root)
    for line in _text(f"{root}/proc/{pid}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        # The ID in the path shows that the process is the container's, and not one of another PID namespace.
        if not container_id or (at := path.find(container_id)) < 0:
            continue
        # Whatever the container has made below its own cgroup counts too.
        path = path[:at] + path[at:].partition("/")[0]
        if unified:
            found.append(f"{unified}{path}")
        else:
            found += [
                f"{root / 'sys/fs/cgroup' / name}{path}" for name in controllers.split(",") if name in _V1_CONTROLLERS
            ]
    return [folder for folder in found if Path(folder).is_dir()]


def _working_set(used_bytes: int, stat: Mapping[str, int]) -> int:
    return max(0, used_bytes - stat.get("total_inactive_file", stat.get("inactive_file", 0)))


def _cpu_s(folder: str) -> float | None:
    if (used_ns := _number(f"{folder}/cpuacct.usage")) is not None:
        return used_ns / 1e9
    used_us = _table(f"{folder}/cpu.stat").get("usage_usec")
    return None if used_us is None else used_us / 1e6


def _of_processes(pids: Iterable[int]) -> Reading:
    ticks = pages = 0
    for pid in pids:
        # Its name comes first, and may hold anything. After it: see proc_pid_stat(5), from the third field on.
        if fields := _text(f"/proc/{pid}/stat").rpartition(")")[2].split():
            ticks += sum(map(int, fields[11:15]))
            pages += int(fields[21])
    return Reading(ticks / _TICKS_PER_S, pages * _PAGE_BYTES)


def _family(pid: int) -> Iterator[int]:
    yield pid
    # psutil reads every process of the machine to find children, so it serves only kernels without these files.
    if not Path("/proc/thread-self/children").exists():
        with suppress(psutil.Error):
            yield from (child.pid for child in psutil.Process(pid).children(recursive=True))
        return
    parents = [pid]
    while parents:
        parent = parents.pop()
        with suppress(OSError):
            for thread in Path(f"/proc/{parent}/task").iterdir():
                children = [*map(int, _text(f"{thread}/children").split())]
                parents += children
                yield from children


def _number(*paths: str) -> int | None:
    return next((int(text) for text in map(_text, paths) if text), None)


def _table(path: str) -> dict[str, int]:
    words = _text(path).split()
    return {name: int(value) for name, value in zip(words[::2], words[1::2], strict=False) if value.isdecimal()}


def _text(path: str) -> str:
    """Empty if it is gone, as any of these files can be at any moment."""
    try:
        return Path(path).read_bytes().decode(errors="replace")
    except OSError:
        return ""
