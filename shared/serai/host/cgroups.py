"""Where this process can make cgroups."""

import os
from contextlib import suppress
from pathlib import Path

CONTROLLERS = ("cpu", "cpuset", "memory")


def unified(root: Path = Path("/")) -> Path | None:
    """The top of the hierarchy under cgroup v2, or None under v1."""
    top = root / "sys/fs/cgroup"
    return top if (top / "cgroup.controllers").exists() else None


def writable(root: Path = Path("/")) -> dict[str, Path]:
    """By controller, the cgroup below which to make others: the top under v2, and this process's own under v1."""
    found = {}
    with suppress(OSError):
        if top := unified(root):
            found = dict.fromkeys((top / "cgroup.controllers").read_text().split(), top)
        else:
            for line in (root / "proc/self/cgroup").read_text().splitlines():
                _, names, path = line.split(":", 2)
                found |= {name: root / "sys/fs/cgroup" / name / path.lstrip("/") for name in names.split(",")}
    return {name: found[name] for name in CONTROLLERS if name in found and os.access(found[name], os.W_OK)}
