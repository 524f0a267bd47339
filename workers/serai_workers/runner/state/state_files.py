"""Small JSON files that can still be changed once the disk is full."""

import errno
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from serai.host.atomic_file import write_atomically

BLOCK_BYTES = 4096
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
RECENT_S = 1.0

_in_place = threading.Lock()
"""A read that meets a write in place could get a part of each text."""


def read(path: Path) -> bytes:
    file, data = os.open(path, os.O_RDONLY), b""
    try:
        with _in_place:
            while len(piece := os.read(file, 16 * BLOCK_BYTES)) == 16 * BLOCK_BYTES:
                data += piece
        return data + piece
    finally:
        os.close(file)


def write(path: Path, text: str, shorter: Iterable[str] = ()) -> None:
    """Replaces the file in one step, padded with spaces so that it has room to grow.

    On a full disk the file is overwritten in place, with the text or else the first of `shorter` that fits.
    Nothing is synced: a crash of the runner loses nothing, and one of the machine ends its tasks anyway.
    """
    data = text.encode()
    blocks = (len(data) * 5 // 4 + BLOCK_BYTES // 4) // BLOCK_BYTES + 1
    if blocks == 1 and _overwrite_recent(path, data):
        return
    try:
        write_atomically(path, data.ljust(blocks * BLOCK_BYTES))
    except OSError as error:
        if error.errno not in NO_ROOM or not any(_overwrite(path, each.encode()) for each in chain([text], shorter)):
            raise


def _overwrite_recent(path: Path, data: bytes) -> bool:
    """Writes in place a file of one block that was written just now. No crash of the runner can tear one page.

    Renaming onto a file makes ext4 start writing it to the disk, which costs more than a short task does.
    """
    with suppress(OSError):
        file = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            found = os.fstat(file)
            if found.st_size == BLOCK_BYTES and abs(time.time() - found.st_mtime) < RECENT_S:
                with _in_place:
                    return os.write(file, data.ljust(BLOCK_BYTES)) == BLOCK_BYTES
        finally:
            os.close(file)
    return False


def _overwrite(path: Path, data: bytes) -> bool:
    """Writes the file in place. False if there is no room, in which case the file reads as it did."""
    with suppress(OSError), path.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        if len(data) > size:
            size += file.write(b" " * (len(data) - size))
        return len(data) <= size and os.pwrite(file.fileno(), data.ljust(size), 0) == size
    return False
