"""Sends the ephemeral disks of finished allocations to the nodes of their replacements."""

import base64
import threading
from collections.abc import Generator, Sequence
from pathlib import Path

from serai.model.runner_request import DiskPiece
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.storage import disk_stream

PIECE_BYTES = 1 << 20
IDLE_S = 60


class OutgoingDisks:
    """Keeps each disk's stream open from one request to the next. Any offset can be asked for, also after a restart."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[tuple[Path, tuple[str, ...]], _OpenDisk] = {}

    def piece(self, folders: Folders, tasks: Sequence[str], offset: int) -> DiskPiece:
        """Raises SeraiError or OSError if the disk cannot be read."""
        key = folders.root, tuple(folders.task(name).name for name in tasks)
        with self._lock:
            if (disk := self._open.get(key)) is None:
                disk = self._open[key] = _OpenDisk(folders.root, disk_stream.disk_folders(tasks))
            if disk.expiry:
                disk.expiry.cancel()
            # Dropping the stream closes its folders.
            disk.expiry = threading.Timer(IDLE_S, self._open.pop, (key, None))
            disk.expiry.daemon = True
            disk.expiry.start()
        # Measuring a disk of many files can outlast a request, and the next must not wait behind it.
        if not disk.reading.acquire(blocking=False):
            return DiskPiece(delay="its files are still being read")
        try:
            return disk.piece(offset)
        finally:
            disk.reading.release()


class _OpenDisk:
    def __init__(self, root: Path, folders: Sequence[str]) -> None:
        self._root, self._folders = root, folders
        self.reading = threading.Lock()
        self.expiry: threading.Timer | None = None
        self._measured: tuple[int, str] | None = None
        self._resumable: tuple[int, Generator[bytes, None, None]] | None = None
        """Where the last piece ended, and the stream from there."""

    def piece(self, offset: int) -> DiskPiece:
        total_bytes, digest = self._measured = self._measured or disk_stream.measure(self._root, self._folders)
        last, self._resumable = self._resumable, None
        stream = last[1] if last and last[0] == offset else disk_stream.blocks(self._root, self._folders, offset)
        data = bytearray()
        while total_bytes and len(data) < PIECE_BYTES and (block := next(stream, None)) is not None:
            data += block
        if offset + len(data) < total_bytes:
            self._resumable = offset + len(data), stream
        elif total_bytes:
            # Something that outlived the tasks may have written meanwhile.
            total_bytes, digest = disk_stream.measure(self._root, self._folders)
        return DiskPiece(data_base64=base64.b64encode(data).decode(), total_bytes=total_bytes, digest=digest)
