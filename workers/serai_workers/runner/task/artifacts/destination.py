"""Writing what was downloaded into a task's folder."""

import io
import os
import posixpath
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined
from serai_workers.runner.task.artifacts.entries import Chunks, Entry
from serai_workers.runner.task.artifacts.limits import MAX_DEPTH, Limits


@dataclass
class Destination:
    """Where one artifact goes: `path`, under the allocation's folder `root`."""

    root: Path
    path: PurePosixPath
    owner: confined.Owner
    limits: Limits
    written_bytes: int = 0

    def add(self, entry: Entry) -> None:
        """Writes an entry, or for one with no name the destination itself."""
        self.limits.check_time()
        if _leaves(entry.name):
            raise confined.EscapeError(f'an artifact holds "{entry.name:.200}", which is outside its destination')
        name = posixpath.normpath(entry.name)
        if name.count("/") >= MAX_DEPTH:
            raise RefusedError(f"an artifact's folders nest more than {MAX_DEPTH} deep")
        if entry.kind == "folder":
            with confined.folder(self.root, self.path / name, create=True, owner=self.owner):
                return
        with closing(entry.read()) as chunks:
            if entry.kind == "link":
                self._add_link(name, os.fsdecode(next(chunks, b"")[:4096]))
            else:
                content = cast(BinaryIO, _Reader(self._counted(chunks)))
                confined.write(self.root, self.path / name, content, entry.mode, self.owner, entry.modified_at)

    def _add_link(self, name: str, target: str) -> None:
        if name == "." or _leaves(posixpath.join(posixpath.dirname(name), target)):
            raise confined.EscapeError(
                f'an artifact links "{name:.200}" to "{target:.200}", which is outside its destination'
            )
        confined.link(self.root, self.path / name, target, self.owner)

    def _counted(self, chunks: Chunks) -> Iterator[bytes]:
        """Counts the bytes that really come, since the sizes that a source states cannot be trusted."""
        for chunk in filter(None, chunks):
            self.written_bytes += len(chunk)
            self.limits.check_size(self.written_bytes)
            self.limits.check_time()
            yield chunk


def _leaves(name: str) -> bool:
    return "\0" in name or posixpath.normpath(name).partition("/")[0] in ("", "..")


class _Reader(io.RawIOBase):
    """Chunks as a file that can be copied."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def read(self, size: int = -1) -> bytes:
        return next(self._chunks, b"")
