"""Starting a task without a fork of the supervisor, whose page faults cost more than a short task does.

Under cgroup v1 a single thread can enter the task's cgroups. What that thread starts is in them from its beginning.
"""

import os
import subprocess
import threading
import time

from serai_workers.runner.supervisor import cgroup
from serai_workers.runner.supervisor.spawn import why_unrunnable
from serai_workers.runner.supervisor.spec import Ended, ProcessSpec


def can_start(spec: ProcessSpec) -> bool:
    """Whether the task needs no step between fork and exec, and has a cgroup by which it is found without its ID."""
    steps = (spec["sandbox"], spec["identity"], spec["binds"], spec["network_namespace"], spec["cores"])
    by_thread = {group["join"] for group in spec["cgroups"]} == {"tasks"}
    return by_thread and not (any(steps) or spec["oom_score_adj"])


class DirectProcess:
    """As `GatedProcess`, but its `pid` is 0 until it is released."""

    def __init__(self, spec: ProcessSpec) -> None:
        self._spec, self.pid, self.sandbox = spec, 0, 0
        (self.stdout, self._stdout), (self.stderr, self._stderr) = os.pipe(), os.pipe()
        self._error, self._unrunnable = "could not set up the process", ""

    def release(self) -> Ended | None:
        thread = threading.Thread(target=self._start)
        try:
            thread.start()
        except RuntimeError as error:
            raise OSError(str(error)) from None
        thread.join()
        os.close(self._stdout)
        os.close(self._stderr)
        return None if self.pid else Ended(time=time.time(), error=self._error, not_found=bool(self._unrunnable))

    def _start(self) -> None:
        spec, step = self._spec, "enter the task's cgroup"
        try:
            for group in spec["cgroups"]:
                cgroup.write(f"{group['folder']}/tasks", "0")
            step = f'run "{spec["argv"][0]}"'
            child = subprocess.Popen(
                spec["argv"],
                executable=spec["programs"][0],
                env=spec["env"],
                cwd=spec["cwd"],
                stdout=self._stdout,
                stderr=self._stderr,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            if getattr(error, "filename", None) == spec["cwd"]:
                step = f"enter the folder {spec['cwd']}"
            elif getattr(error, "filename", None) == spec["programs"][0]:
                self._unrunnable = why_unrunnable(spec["programs"][0], error)
            self._error = f"could not {step}: {self._unrunnable or getattr(error, 'strerror', None) or error}"
        else:
            # The supervisor waits for it, which `subprocess` must not do first.
            self.pid, child.returncode = child.pid, 0
