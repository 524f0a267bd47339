"""The environment and the program of a task that runs as one of the host's users."""

import os
import stat
from contextlib import suppress
from pathlib import Path, PurePosixPath

from serai_workers.runner.drivers.accounts import Account
from serai_workers.runner.drivers.protocol import TaskConfig
from serai_workers.runner.state import confined


def environment_as(account: Account | None, task_config: TaskConfig, home: str = "") -> dict[str, str]:
    """The task's environment, with that user's name and home unless the job sets them."""
    own = {"HOME": home or account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name} if account else {}
    return {**task_config.env, **{name: value for name, value in own.items() if name not in task_config.task.env}}


def make_executable(root: Path, path: PurePosixPath) -> None:
    """Sets a file's execute bits, which downloads and templates lack. A link's target is left alone."""
    with (
        suppress(confined.EscapeError, OSError),
        confined.folder(root, path.parent) as parent,
        confined.open_in(parent, path.name) as file,
    ):
        mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
        os.fchmod(file.fileno(), mode | (mode & 0o444) >> 2)
