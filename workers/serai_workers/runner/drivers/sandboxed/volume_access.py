"""Whether a task's user can use a volume. Under Nomad it always can, by a capability that tasks do not get here."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from serai_workers.runner.drivers.protocol import VolumeBind
from serai_workers.runner.state.confined import Owner


def open_up_or_tell(volume: VolumeBind, owner: Owner, made_in: Path, event: Callable[[str, str], None]) -> None:
    """Gives an unused volume that the runner made in `made_in` to the user. Of another that is closed, it says so."""
    path, (uid, gid) = Path(volume.source), owner
    found = path.stat()
    shift = 6 if found.st_uid == uid else 3 if found.st_gid == gid else 0
    if uid == 0 or found.st_mode >> shift & (stat.S_IROTH if volume.read_only else stat.S_IWOTH):
        return
    if path.parent == made_in and found.st_uid == 0 and not volume.read_only and not any(path.iterdir()):
        os.chown(path, uid, gid)
        return
    use, facts = (
        "read" if volume.read_only else "write to",
        f"owner {found.st_uid} and mode {found.st_mode & 0o777:04o}",
    )
    event("Driver", f'User {uid} may be unable to {use} the volume at "{volume.destination}": it has {facts}')
