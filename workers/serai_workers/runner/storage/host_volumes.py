"""The built-in `mkdir` plugin: a dynamic host volume is a folder named by its ID."""

import os
import re
from contextlib import suppress
from pathlib import Path

from serai.model.runner_request import VolumeOrder
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.settings import RunnerSettings

_DELETED = ".deleted"


def volumes_dir(settings: RunnerSettings) -> Path:
    return (settings.host_volumes_dir or settings.data_dir / "host_volumes").resolve()


def deleted_folders(settings: RunnerSettings) -> list[Path]:
    """What is left of deleted volumes. Removing it can take longer than a request may."""
    return list(volumes_dir(settings).glob(f"*-*-*-*-*{_DELETED}"))


def carry_out(order: VolumeOrder, settings: RunnerSettings) -> Path:
    """Returns the volume's path. An order can be repeated."""
    if order.action == "register":
        if not Path(order.path).exists():
            raise RefusedError(f'there is nothing at the host_path "{order.path}"')
        return Path(order.path)
    folder = Path(order.path) if order.path else volumes_dir(settings) / order.id
    if not re.fullmatch(r"[0-9a-f-]{36}", order.id) or folder.name != order.id:
        raise RefusedError(f'"{folder}" is not the folder of a volume')
    if folder.parent != volumes_dir(settings):
        raise RefusedError(f'"{folder}" is not in this runner\'s SERAI_HOST_VOLUMES_DIR, {volumes_dir(settings)}')
    if order.action == "create":
        _make(folder, order.parameters)
    else:
        with suppress(FileNotFoundError):
            folder.rename(folder.with_name(f"{order.id}.{os.urandom(4).hex()}{_DELETED}"))
    return folder


def _make(folder: Path, parameters: dict[str, str]) -> None:
    """A folder that exists keeps its data, and whatever the parameters do not name."""
    is_new = not folder.exists()
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    try:
        os.chown(folder, int(parameters.get("uid", -1)), int(parameters.get("gid", -1)))
        if "mode" in parameters:
            folder.chmod(int(parameters["mode"], 8))
    except OSError as error:
        if is_new:
            folder.rmdir()
        raise RefusedError(f"the runner cannot give the folder that uid, gid and mode: {error.strerror}") from None
