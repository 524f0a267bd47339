"""A container's seccomp, AppArmor and SELinux options."""

import json
import re
from pathlib import Path

from serai.model.drivers.docker import ContainerOptions
from serai_workers.runner.drivers.docker.engine import Engine
from serai_workers.runner.errors import RefusedError

MAX_PROFILE_BYTES = 1 << 20
_MODULES = {"apparmor": "AppArmor", "label": "SELinux"}


def security_options(engine: Engine, options: ContainerOptions) -> list[str]:
    """The container's `SecurityOpt`. An engine ignores a profile that its host cannot enforce, so that is refused."""
    found = []
    for text in options.docker.security_opt:
        kind, value, *_ = *re.split("[=:]", text, maxsplit=1), ""
        if kind in _MODULES and value not in ("unconfined", "disable"):
            offered = [each.partition(",")[0] for each in engine.api.info().get("SecurityOptions") or ()]
            if f"name={_MODULES[kind].lower()}" not in offered:
                raise RefusedError(f'"{text}" needs {_MODULES[kind]}, which the engine on this node does not use')
        is_file = kind == "seccomp" and value not in ("unconfined", "builtin") and not value.startswith("{")
        # Podman takes a profile's path, and Docker its text.
        found.append(f"seccomp={_profile(value)}" if is_file and not engine.is_podman else text)
    return found


def _profile(path: str) -> str:
    try:
        if not (Path(path).is_absolute() and Path(path).is_file()):
            raise RefusedError(f'the seccomp profile "{path}" is not the absolute path of a file on this node')
        with Path(path).open("rb") as file:
            return json.dumps(json.loads(file.read(MAX_PROFILE_BYTES)))
    except (ValueError, RecursionError):
        raise RefusedError(f'the seccomp profile "{path}" is not JSON of at most 1 MB') from None
    except OSError as error:
        raise RefusedError(f'the seccomp profile "{path}" cannot be read: {error.strerror}') from None
