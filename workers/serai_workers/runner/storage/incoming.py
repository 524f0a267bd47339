"""Fetches a predecessor's ephemeral disk from another node: whole, or not at all."""

import base64
import ctypes
import io
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

import structlog
from typing_extensions import Buffer

from serai import threads
from serai.model.allocation import Allocation
from serai.model.lineage import has_started
from serai.model.problem import SeraiError, UnavailableError
from serai.model.runner_request import DiskPiece
from serai.node_api.protocol import NodeApi
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined, removal
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.storage import disk_stream
from serai_workers.runner.task.messages import sentence

PATIENCE_S = 120.0
"""For how long the other node may send nothing. Time without the cluster does not count."""
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.01, 1.0
MAX_AT_ONCE = 4
"""Pieces that are asked for at one time, which bounds what one machine has in Redis."""

_turns = threading.Semaphore(MAX_AT_ONCE)
log = structlog.get_logger()


class IncomingDisk:
    """Fills the allocation's `migrated` folder on a thread of its own. If no disk can be had, that is left empty."""

    def __init__(
        self, api: NodeApi, allocation_id: str, folders: Folders, tasks: Sequence[str], max_bytes: int
    ) -> None:
        self._fetch, self._max_bytes = partial(api.fetch_disk, allocation_id), max_bytes
        self._target, self._scratch, self._wanted = folders.migrated, folders.migrating, disk_stream.disk_folders(tasks)
        self.done, self.canceled = threading.Event(), threading.Event()
        self.event: tuple[str, str] | None = None
        """The type and the message that tell the tasks how it went."""

    def begin(self, sources: Sequence[Allocation]) -> None:
        """`sources` are newest first. The first that has any data gives the disk."""
        threads.run_once("disk migration", partial(self._run, sources))

    def _run(self, sources: Sequence[Allocation]) -> None:
        try:
            for source in sources:
                if self.canceled.is_set() or self._take(source):
                    break
            # The empty folder keeps the next runner from mixing a late disk with what the tasks were given since.
            with suppress(OSError):
                removal.remove_tree(self._scratch)
                if not self.canceled.is_set():
                    self._target.mkdir(exist_ok=True)
        finally:
            self.done.set()

    def _take(self, source: Allocation) -> bool:
        name = f'allocation {source.id[:8]} on node "{source.node}"'
        download = _Download(partial(self._fetch, source.id), self.canceled)
        try:
            size = self._download(download)
        except Exception as error:
            if not isinstance(error, SeraiError | OSError):
                log.exception("could not migrate a disk", allocation=source.id)
            if has_started(source.state) or download.total_bytes:
                reason = sentence(error) if isinstance(error, OSError) else str(error)
                self.event = "Migration Failed", f"Starting without the data of {name}: {reason[:500]}"
            return False
        if size:
            self.event = "Disk Migrated", f"Took over {size / 2**20:,.1f} MB of data from {name}"
        return bool(size)

    def _download(self, download: "_Download") -> int:
        self._target.parent.parent.mkdir(0o711, exist_ok=True)
        self._target.parent.mkdir(0o700, exist_ok=True)
        removal.remove_tree(self._scratch)
        if not (size := download.start()):
            return 0
        if size > self._max_bytes:
            limit = f"this node's limit of {self._max_bytes >> 20:,} MB (SERAI_MAX_MIGRATE_MB)"
            raise RefusedError(f"it has {size / 2**20:,.1f} MB, which is over {limit}")
        if size > (free := shutil.disk_usage(self._target.parent).free):
            raise RefusedError(f"it has {size / 2**20:,.1f} MB, and this node has {free >> 20:,} MB free")
        self._scratch.mkdir(0o700)
        disk_stream.unpack(io.BufferedReader(download), self._scratch, self._wanted)
        _flush_file_system(self._scratch)
        self._scratch.rename(self._target)
        return size


def _flush_file_system(path: Path) -> None:
    """Or a power cut could leave the folder with its final name and files that are cut short."""
    with confined.folder(path, PurePosixPath()) as folder:
        ctypes.CDLL(None).syncfs(folder)


class _Download(io.RawIOBase):
    """One disk's stream. It ends only when all has come, and raises SeraiError if that cannot be."""

    def __init__(self, fetch: Callable[[int], DiskPiece | None], canceled: threading.Event) -> None:
        self._fetch, self._canceled = fetch, canceled
        self._offset, self.total_bytes, self._digest = 0, 0, ""
        self._unread = io.BytesIO()

    def start(self) -> int:
        """Fetches the first piece, and returns the size of the whole."""
        first = self._wait_for_piece()
        self.total_bytes, self._digest = first.total_bytes, first.digest
        if first.total_bytes:
            self._accept(first)
        return first.total_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        while not (count := self._unread.readinto(buffer)) and self._offset < self.total_bytes:
            self._accept(self._wait_for_piece())
        return count

    def _accept(self, piece: DiskPiece) -> None:
        data = base64.b64decode(piece.data_base64)
        self._offset += len(data)
        is_same = (piece.total_bytes, piece.digest) == (self.total_bytes, self._digest)
        if not (is_same and data and self._offset <= self.total_bytes):
            raise RefusedError("its files changed while they were being sent")
        self._unread = io.BytesIO(data)

    def _wait_for_piece(self) -> DiskPiece:
        with _turns:
            pause_s, deadline, delay = SHORTEST_PAUSE_S, time.monotonic() + PATIENCE_S, "its runner did not answer"
            while not self._canceled.is_set():
                try:
                    piece = self._fetch(self._offset)
                except UnavailableError:
                    piece, deadline = None, time.monotonic() + PATIENCE_S
                if piece and piece.error:
                    raise RefusedError(piece.error[:1].lower() + piece.error[1:])
                if piece and not piece.delay:
                    return piece
                delay = piece.delay if piece else delay
                if time.monotonic() > deadline:
                    raise RefusedError(f"after {PATIENCE_S:.0f} s, {delay}")
                self._canceled.wait(pause_s)
                pause_s = min(pause_s * 1.3, LONGEST_PAUSE_S)
        raise RefusedError("this allocation was stopped")
