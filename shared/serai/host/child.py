"""Running a program that may hang, flood its output or leave children behind."""

import atexit
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from serai.model.problem import SeraiError

_EXIT_POLL_S = 0.05
_running: set[int] = set()


class ChildError(SeraiError):
    """The program could not start, or was killed. The message follows its name: "did not finish ..."."""


class ChildTimeoutError(ChildError):
    """It was killed for taking too long."""


class Finished(NamedTuple):
    code: int
    stdout: str
    stderr: str


def run_child(
    argv: Sequence[str | Path],
    *,
    timeout_s: float,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    max_output_bytes: int = 1 << 20,
    pass_fds: Sequence[int] = (),
    watch: Callable[[], None] = lambda: None,
) -> Finished:
    """Run it in a process group of its own, and kill whatever is left of that group, however it ends.

    `watch` is called many times a second while it runs, and ends it by raising.
    """
    with tempfile.TemporaryFile() as stdin_file:
        stdin_file.write(stdin.encode())
        stdin_file.seek(0)
        try:
            process = subprocess.Popen(
                argv,
                stdin=stdin_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        except OSError as error:
            raise ChildError(f"cannot be run: {error.strerror}") from error
    _running.add(process.pid)
    with process:
        try:
            stdout, stderr = _collect(process, timeout_s, max_output_bytes, watch)
        except subprocess.TimeoutExpired:
            raise ChildTimeoutError(f"did not finish within {timeout_s:g} s and was killed") from None
        finally:
            _kill_group(process.pid)
    return Finished(process.returncode, stdout, stderr)


def _kill_group(pid: int) -> None:
    _running.discard(pid)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


@atexit.register
def _kill_all() -> None:
    """Kills the children that still run at exit, since a daemon thread that waits for one never reaches `finally`."""
    for pid in _running.copy():
        _kill_group(pid)


def _collect(
    process: subprocess.Popen[bytes], timeout_s: float, max_output_bytes: int, watch: Callable[[], None]
) -> list[str]:
    """Returns stdout and stderr up to the program's exit. `communicate` would wait for any child that holds a pipe."""
    assert process.stdout and process.stderr
    deadline = time.monotonic() + timeout_s
    outputs = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    with selectors.DefaultSelector() as selector:
        for pipe in outputs:
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            watch()
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(process.args, timeout_s)
            exited = process.poll() is not None
            ready = selector.select(0 if exited else _EXIT_POLL_S)
            if exited and not ready:
                break
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    outputs[key.fd] += chunk
                else:
                    selector.unregister(key.fd)
            if sum(map(len, outputs.values())) > max_output_bytes:
                raise ChildError(f"printed more than {max_output_bytes // 1024} KiB and was killed")
    process.wait(max(0, deadline - time.monotonic()))
    return [output.decode("utf-8-sig", errors="replace") for output in outputs.values()]
