"""What a supervisor process does, for one run of a task."""

import errno
import json
import os
import select
import signal
import struct
import time
from collections.abc import Callable
from contextlib import suppress

from serai_workers.runner.supervisor import cgroup, direct
from serai_workers.runner.supervisor.rotation import RotatedLog
from serai_workers.runner.supervisor.spawn import GatedProcess
from serai_workers.runner.supervisor.spec import ENDED_BYTES, Ended, ProcessSpec, Spec, Started

CHUNK_BYTES = 65536
FULL_DISK_PAUSE_S = 0.5
FRAME_HEADER = struct.Struct(">BxxxI")


def supervise(
    spec: Spec, answer: Callable[[], None], signals: int, folder: int, logs_folder: int, container: int | None = None
) -> bool:
    """Runs a task or copies a container's output. Returns whether this process is fit for another task.

    `answer` tells the runner of the start. After a failed start, the end of this process does.
    """
    stdout, stderr = (RotatedLog(logs_folder, stream, spec["logs"]) for stream in ("stdout", "stderr"))
    if container is not None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        answer()
        os.set_blocking(container, True)
        if spec.get("terminal"):
            while data := os.read(container, CHUNK_BYTES):
                stdout.write(data)
        else:
            _copy_frames(container, stdout, stderr)
    elif process := spec["process"]:
        _write_ended(folder, ended := _run(process, folder, answer, signals, stdout, stderr))
        # A sandbox lasts as long as its supervisor, whose children all start in it.
        return "code" in ended and not process["sandbox"]
    return False


def _write_started(folder: int, started: Started) -> None:
    with open(os.open("started.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600, dir_fd=folder), "wb") as file:
        file.write(json.dumps(started).encode())
    os.rename("started.new", "started", src_dir_fd=folder, dst_dir_fd=folder)


def _add_pid(folder: int, started: Started, pid: int) -> None:
    """Writes in place, so that a full disk is no obstacle. Whatever fails, the task runs and must be watched."""
    with suppress(OSError), open(os.open("started", os.O_WRONLY, dir_fd=folder), "wb", 0) as file:
        file.write(json.dumps({**started, "pid": pid}).encode())


def _write_ended(folder: int, ended: Ended) -> None:
    """Writes `ended` into the space reserved for it. If the disk refuses even that, an exit code waits for space."""
    if "error" in ended:
        ended["error"] = ended["error"][: ENDED_BYTES // 8]
    data = json.dumps(ended, ensure_ascii=False).encode(errors="replace").ljust(ENDED_BYTES)
    while True:
        try:
            with open(os.open("ended", os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=folder), "wb") as file:
                file.write(data)
            return
        except OSError as error:
            if "error" in ended or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        time.sleep(FULL_DISK_PAUSE_S)


def _copy_frames(container: int, stdout: RotatedLog, stderr: RotatedLog) -> None:
    """Copies a container's output to the logs. The Docker API sends both streams on one connection, in frames."""
    with open(container, "rb") as frames:
        while len(header := frames.read(FRAME_HEADER.size)) == FRAME_HEADER.size:
            stream, size = FRAME_HEADER.unpack(header)
            (stdout if stream == 1 else stderr).write(frames.read(size))


def _run(
    spec: ProcessSpec, folder: int, answer: Callable[[], None], signals: int, stdout: RotatedLog, stderr: RotatedLog
) -> Ended:
    cgroups = [group["folder"] for group in spec["cgroups"]]
    try:
        control = os.open("control", os.O_RDWR, dir_fd=folder)
        for group in spec["cgroups"]:
            cgroup.create(group)
        process = direct.DirectProcess(spec) if direct.can_start(spec) else GatedProcess(spec)
        started = Started(pid=process.pid, time=time.time(), cgroups=cgroups, sandbox=process.sandbox)
        _write_started(folder, started)
        if failure := process.release():
            return failure
        if not started["pid"]:
            _add_pid(folder, started, process.pid)
        answer()
        logs = {process.stdout: stdout, process.stderr: stderr}
        code, largest_bytes, cpu_s = _watch(process.pid, logs, control, signals)
        ended = Ended(time=time.time(), code=code, out_of_memory=code != 0 and any(map(cgroup.was_oom_killed, cgroups)))
        ended["peak_memory_bytes"] = next(filter(None, map(cgroup.peak_memory_bytes, cgroups)), largest_bytes)
        ended["cpu_s"] = cpu_s
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        for pipe, log in logs.items():
            # One read empties a pipe. Waiting for its end would hang on a child that left the process group.
            os.set_blocking(pipe, False)
            with suppress(BlockingIOError):
                log.write(os.read(pipe, 1 << 20))
        return ended
    except OSError as error:
        return Ended(time=time.time(), error=f"the task could not be set up: {error}")
    finally:
        for path in cgroups:
            cgroup.destroy(path)


def _watch(pid: int, logs: dict[int, RotatedLog], control: int, signals: int) -> tuple[int, int, float]:
    """Copies output and passes signals on. Returns the exit code, the largest process's bytes, and the CPU time."""
    sources = [*logs, control, signals]
    while True:
        for source in select.select(sources, [], [])[0]:
            data = os.read(source, CHUNK_BYTES)
            if not data:
                sources.remove(source)
            elif source in logs:
                logs[source].write(data)
            else:
                for number in data:
                    if source == control or number != signal.SIGCHLD:
                        # Only the main process is signalled, so that it decides how its children end.
                        with suppress(OSError):
                            os.kill(pid, number)
                ended, status, used = os.wait4(pid, os.WNOHANG)
                if ended:
                    return os.waitstatus_to_exitcode(status), used.ru_maxrss << 10, used.ru_utime + used.ru_stime
