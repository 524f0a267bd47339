"""A task's failures in plain words."""

import signal
from collections.abc import Collection

from serai.model.job import Task
from serai.model.wording import capitalized
from serai_workers.runner.drivers.protocol import Exit
from serai_workers.runner.state.state_files import NO_ROOM

SHORTEST_SECRET = 4
"""A shorter value, such as a port or `on`, would hide ordinary words."""


def without(secrets: Collection[str], message: str) -> str:
    """The message with each of the secrets in it hidden."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            message = message.replace(secret, "<secret>")
    return message


def sentence(error: Exception) -> str:
    text = str(error)
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename2 or error.filename}" if error.filename else error.strerror
        if error.errno in NO_ROOM:
            text = f"the node's disk is full ({text})"
    return text if text.startswith(("raw_exec", "work_dir")) else capitalized(text)


def past_time_limit(limit_s: float) -> str:
    return f"ran past its time limit of {limit_s:g} s (serai.time_limit)"


def exit_message(ending: Exit, task: Task, *, asked: bool) -> str:
    """How a task ended, for its event. `asked` says that the runner was ending it."""
    if ending.code is None:
        return f"The task is gone, with no exit code: {ending.reason}"
    limit_mb = max(task.resources.memory_mb, task.resources.memory_max_mb)
    if ending.reason:
        return f"The task exited with code {ending.code} {ending.reason}"
    if ending.code == 128 + signal.SIGKILL and not ending.signal and not ending.out_of_memory and not asked:
        # Podman under cgroup v1 does not say, and a shell hides its child's signal.
        return (
            f"The task exited with code 137, as one does that is killed for using more than its {limit_mb} MB of memory"
        )
    if ending.out_of_memory:
        return f"The task was killed for using more than its {limit_mb} MB of memory (exit code {ending.code})"
    if ending.signal:
        name = next((known.name for known in signal.Signals if known == ending.signal), f"signal {ending.signal}")
        return f"The task was ended by {name} (exit code {ending.code})"
    return f"The task exited with code {ending.code}"
