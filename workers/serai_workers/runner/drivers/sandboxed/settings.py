"""What a runner lets the tasks of exec, java and exec2 see and do."""

import posixpath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import NoDecode

from serai.settings import Settings


def _split(value: object) -> object:
    return [path.strip() for path in value.split(",") if path.strip()] if isinstance(value, str) else value


def _below_the_root(path: str) -> str:
    if not path.startswith("/") or not (inner := posixpath.normpath(path).lstrip("/")):
        raise ValueError(f'"{path}" is not an absolute path below /')
    return f"/{inner}"


Paths = Annotated[tuple[Annotated[str, AfterValidator(_below_the_root)], ...], NoDecode, BeforeValidator(_split)]


class SandboxSettings(Settings):
    exec_privileged: bool = Field(
        False, description="Let exec tasks be root, and take more capabilities and the host's PID and IPC namespaces."
    )
    exec_host_folders: Paths = Field((), description="More folders of the host that exec tasks see: /opt/app,/nix.")
    exec2_unveil: Paths = Field((), description="Folders of the host in which exec2 tasks may unveil: /srv,/mnt/data.")
