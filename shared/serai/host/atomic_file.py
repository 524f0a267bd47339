"""Replacing a file so that a reader, or a crash, finds the old contents or the new and never a part."""

import os
from contextlib import suppress
from pathlib import Path


def write_atomically(
    path: Path, data: bytes, *, sync: bool = False, mode: int = 0o666, owner: tuple[int, int] | None = None
) -> None:
    """Writes a temporary file and renames it to `path`. With `sync`, the data is on the disk before the rename."""
    draft = path.with_name(f"{path.name[:50]}.{os.urandom(4).hex()}.new")
    try:
        file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            if owner:
                os.fchown(file, *owner)
            while data:
                data = data[os.write(file, data) :]
            if sync:
                os.fsync(file)
        finally:
            os.close(file)
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
