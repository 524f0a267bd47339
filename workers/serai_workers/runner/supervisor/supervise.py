"""What a supervisor process does, from its fork to its exit."""

import errno
import json
import os
import select
import signal
import socket
import struct
import time
from contextlib import suppress

from serai_workers.runner.supervisor import cgroup
from serai_workers.runner.supervisor.rotation import RotatedLog
from serai_workers.runner.supervisor.spawn import GatedProcess
from serai_workers.runner.supervisor.spec import ENDED_BYTES, Ended, ProcessSpec, Spec, Started

CHUNK_BYTES = 65536
FULL_DISK_PAUSE_S = 0.5
FRAME_HEADER = struct.Struct(">BxxxI")


def supervise(lock: int, runner_fd: int, folder: int, logs_folder: int, container: int | None = None) -> None:
    """Runs a task or copies a container's output. It keeps `lock` open, and closes `runner_fd` after the start."""
    with socket.socket(fileno=runner_fd) as runner:
        with runner.makefile("rb") as request:
            spec: Spec = json.load(request)
        stdout, stderr = (RotatedLog(logs_folder, stream, spec["logs"]) for stream in ("stdout", "stderr"))
        if container is not None:
            runner.close()
            os.set_blocking(container, True)
            if spec.get("terminal"):
                while data := os.read(container, CHUNK_BYTES):
                    stdout.write(data)
            else:
                _copy_frames(container, stdout, stderr)
        elif spec["process"]:
            _write_ended(folder, _run(spec["process"], folder, runner, stdout, stderr))


def _write_started(folder: int, started: Started) -> None:
    with open(os.open("started.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600, dir_fd=folder), "w") as file:
        json.dump(started, file)
    os.rename("started.new", "started", src_dir_fd=folder, dst_dir_fd=folder)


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


def _run(spec: ProcessSpec, folder: int, runner: socket.socket, stdout: RotatedLog, stderr: RotatedLog) -> Ended:
    cgroups = [group["folder"] for group in spec["cgroups"]]
    try:
        control = os.open("control", os.O_RDWR, dir_fd=folder)
        wake_up = _catch_signals()
        for group in spec["cgroups"]:
            cgroup.create(group)
        process = GatedProcess(spec)
        _write_started(folder, Started(pid=process.pid, time=time.time(), cgroups=cgroups, sandbox=process.sandbox))
        if failure := process.release():
            return failure
        runner.close()
        logs = {process.stdout: stdout, process.stderr: stderr}
        code, largest_bytes = _watch(process.pid, logs, control, wake_up)
        ended = Ended(time=time.time(), code=code, out_of_memory=code != 0 and any(map(cgroup.was_oom_killed, cgroups)))
        ended["peak_memory_bytes"] = next(filter(None, map(cgroup.peak_memory_bytes, cgroups)), largest_bytes)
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


def _catch_signals() -> int:
    """Returns a pipe that gets a byte for each signal."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return reader


def _watch(pid: int, logs: dict[int, RotatedLog], control: int, wake_up: int) -> tuple[int, int]:
    """Copies output and passes signals on. Returns the exit code, and the bytes that the largest process held."""
    sources = [*logs, control, wake_up]
    while True:
        for source in select.select(sources, [], [])[0]:
            data = os.read(source, CHUNK_BYTES)
            if not data:
                sources.remove(source)
            elif source in logs:
                logs[source].write(data)
            else:
                for number in data:
                    if number != signal.SIGCHLD:
                        # Only the main process is signalled, so that it decides how its children end.
                        with suppress(OSError):
                            os.kill(pid, number)
                ended, status, used = os.wait4(pid, os.WNOHANG)
                if ended:
                    return os.waitstatus_to_exitcode(status), used.ru_maxrss << 10
