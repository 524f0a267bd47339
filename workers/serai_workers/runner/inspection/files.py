"""Listing and reading the files in an allocation's folder."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from serai.model.problem import SeraiError
from serai.model.task_files import PIECE_BYTES, FileEntry, FileOrder, FilePiece
from serai_workers.runner.inspection import paths

MAX_ENTRIES = 10_000
MAX_TAIL_BYTES = 64 << 20
"""How far back the last lines are looked for."""
_SAMPLE_BYTES = 512
_BINARY, _TEXT = "application/octet-stream", "text/plain; charset=utf-8"


def entries(root: Path, path: str) -> list[FileEntry]:
    """A folder's entries by name, or the one entry of a file. A link is listed as itself."""
    with paths.find(root, path) as found:
        if not stat.S_ISDIR((status := os.fstat(found.descriptor)).st_mode):
            return [_entry(PurePosixPath(path).name, status)]
        listed = []
        with _opened(found) as folder, os.scandir(folder) as scan:
            for each in islice(scan, MAX_ENTRIES):
                if not paths.is_secret((*found.parts, each.name)):
                    with suppress(FileNotFoundError):
                        listed.append(_entry(each.name, each.stat(follow_symlinks=False)))
            if next(scan, None):
                raise SeraiError(f'"{path}" has over {MAX_ENTRIES:,} entries, too many to list. Name one of them.')
    return sorted(listed, key=lambda entry: entry.name)


def describe(root: Path, path: str) -> FileEntry:
    with paths.find(root, path) as found:
        status, kind = os.fstat(found.descriptor), _BINARY
        if stat.S_ISREG(status.st_mode):
            with _opened(found) as file:
                kind = _TEXT if _is_text(os.pread(file, _SAMPLE_BYTES, 0)) else _BINARY
    return _entry(PurePosixPath(path).name or "/", status).changed(content_type=kind)


def read(root: Path, order: FileOrder) -> FilePiece:
    with paths.find(root, order.path) as found:
        if not stat.S_ISREG((status := os.fstat(found.descriptor)).st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, a socket or a device"
            raise SeraiError(f'"{order.path}" is {kind}, and only a plain file can be read.')
        with _opened(found) as file:
            size = status.st_size
            if order.last_lines is not None:
                offset = _start_of_last_lines(file, size, order.last_lines)
            else:
                offset = max(0, size + order.offset) if order.offset < 0 else min(order.offset, size)
            data = os.pread(file, max(0, min(order.limit, PIECE_BYTES, size - offset)), offset)
    return FilePiece(data=data, offset=offset, size_bytes=size, inode=status.st_ino)


@contextmanager
def _opened(found: paths.Found) -> Iterator[int]:
    descriptor = found.open()
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _entry(name: str, status: os.stat_result) -> FileEntry:
    return FileEntry(
        name=os.fsencode(name).decode(errors="backslashreplace"),
        is_dir=stat.S_ISDIR(status.st_mode),
        size_bytes=status.st_size,
        mode=stat.filemode(status.st_mode),
        # A task may set any time, and Nomad's tools can hold none after 2262.
        modified_at=min(max(0, status.st_mtime), 2**33),
    )


def _is_text(sample: bytes) -> bool:
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        return False


def _start_of_last_lines(file: int, size: int, count: int) -> int:
    if count <= 0:
        return size
    # The newline that closes the last line starts no new one.
    end, earliest = size - 1, max(0, size - MAX_TAIL_BYTES)
    while end > earliest:
        start = max(earliest, end - PIECE_BYTES)
        block = os.pread(file, end - start, start)
        if (found := block.count(b"\n")) >= count:
            return start + len(block.rsplit(b"\n", count)[0]) + 1
        end, count = start, count - found
    return earliest
