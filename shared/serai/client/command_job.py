"""The batch job that runs one command, for `Client.run`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from serai.model import job_meta
from serai.model.job import SECOND, Job, Reschedule, Resources, Restart, Task, TaskGroup
from serai.model.job.durations import format_duration
from serai.model.job.resources import Device
from serai.model.problem import JobError, Problem
from serai.model.record import new_id

NAME = "main"
"""That of its group and of its task."""
HOST_DRIVERS = ("raw_exec", "exec")
IMAGE_DRIVERS = ("docker", "podman", "containerd-driver")
GPU = "nvidia/gpu"
RETRY_DELAY_NS = SECOND
# Attempts are counted within an interval, which is to outlast any task.
_RETRY_INTERVAL_NS = 365 * 24 * 3600 * SECOND
# For a node whose programs are not where the caller's are.
_STANDARD_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


@dataclass(frozen=True)
class Command:
    """The arguments of `Client.run`."""

    argv: Sequence[str | PathLike[str]]
    count: int
    memory_mb: int | None
    cpu_mhz: int | None
    gpus: int
    env: Mapping[str, str]
    cwd: str | PathLike[str] | None
    image: str | None
    driver: str | None
    retries: int


def command_job(command: Command, search_path: Sequence[str]) -> Job:
    """Raises JobError. With raw_exec, `search_path` becomes the task's PATH."""
    _check(command)
    program, *args = (os.fspath(each) for each in command.argv)
    driver = command.driver or ("docker" if command.image else "raw_exec")
    if driver not in (IMAGE_DRIVERS if command.image else HOST_DRIVERS):
        raise _refusal(f"the driver is {' or '.join(HOST_DRIVERS)} or, with an image, {' or '.join(IMAGE_DRIVERS)}")
    config: dict[str, Any] = {"command": program, "args": args} | ({"image": command.image} if command.image else {})
    env, cwd = dict(command.env), None if command.cwd is None else os.fspath(command.cwd)
    if driver == "raw_exec":
        folders = (str(Path(each).absolute()) for each in (*search_path, *_STANDARD_PATH) if each)
        env = {"PATH": os.pathsep.join(dict.fromkeys(folders))} | env
        cwd = "" if cwd == "" else str(Path(cwd or ".").absolute())
        if cwd and "/" in program and not program.startswith("${"):
            config["command"] = str(Path(cwd, program))
    if cwd:
        config[{"podman": "working_dir", "containerd-driver": "cwd"}.get(driver, "work_dir")] = cwd
    sizes = {"memory_mb": command.memory_mb, "cpu_mhz": command.cpu_mhz}
    resources = Resources.model_validate({name: size for name, size in sizes.items() if size is not None})
    if command.gpus:
        resources.devices = [Device(name=GPU, count=command.gpus)]
    group = TaskGroup(
        name=NAME,
        count=command.count,
        tasks=[Task(name=NAME, driver=driver, config=config, env=env, resources=resources)],
        restart=Restart(attempts=command.retries, interval_ns=_RETRY_INTERVAL_NS, delay_ns=RETRY_DELAY_NS, mode="fail"),
        # A copy whose node is lost is placed again all the same.
        reschedule=Reschedule(attempts=0, unlimited=False),
    )
    label = re.sub(r"[^A-Za-z0-9_.-]", "", Path(program).name)[:40].lstrip(".-") or "run"
    return Job(id=f"{label}-{new_id()[:8]}", type="batch", groups=[group])


def time_limit_meta(limit_s: float | None) -> dict[str, str]:
    if limit_s is None:
        return {}
    if not (isinstance(limit_s, int | float) and 0 < limit_s < 2**32):
        raise _refusal(f"the time limit is a positive number of seconds, not {limit_s!r:.80}")
    return {job_meta.TIME_LIMIT: format_duration(round(limit_s * SECOND))}


def _check(command: Command) -> None:
    argv = command.argv
    if not isinstance(argv, list | tuple) or not argv or not all(isinstance(each, str | PathLike) for each in argv):
        raise _refusal('the command is a list of texts, such as ["python", "train.py"] or ["sh", "-c", "a | b"]')
    if not all(isinstance(each, str) for pair in command.env.items() for each in pair):
        raise _refusal("env maps text to text")
    for name, least in (("count", 1), ("memory_mb", 1), ("cpu_mhz", 1), ("gpus", 0), ("retries", 0)):
        value = getattr(command, name)
        if not (type(value) is int and least <= value < 2**31) and not (value is None and "_" in name):
            raise _refusal(f"{name} is a whole number from {least} up, not {value!r:.80}")


def _refusal(message: str) -> JobError:
    return JobError([Problem(message)])
