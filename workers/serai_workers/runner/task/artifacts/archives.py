"""Reading archives and compressed files."""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, cast

import pyzstd

from serai_workers.runner.errors import RefusedError
from serai_workers.runner.task.artifacts.entries import Entry, EntryKind, chunks_of
from serai_workers.runner.task.artifacts.limits import Limits

_FORMAT_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pyzstd.ZstdError)
DAMAGE = (*_FORMAT_ERRORS, EOFError, OSError, LookupError, OverflowError, RuntimeError, ValueError)

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": pyzstd.open,
}
# pzstd starts with a frame that is to be skipped.
_MAGIC = {b"\x1f\x8b": "gz", b"BZh": "bz2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zst", b"\x50\x2a\x4d\x18": "zst"}
_MAX_TAR_HEADER_MB, _MAX_TAR_HEADERS_MB, _MAX_ZIP_INDEX_MB = 1, 256, 32
_SEEK_STEP_BYTES = 16 << 20


class _Guarded(io.RawIOBase):
    """An archive's bytes. Its headers are read into memory whole, so while they are listed, reads are limited."""

    def __init__(self, file: IO[bytes], limits: Limits, max_read_mb: int, max_total_mb: int) -> None:
        self._file, self._limits = file, limits
        self._max_read_bytes, self._bytes_left = max_read_mb << 20, max_total_mb << 20
        self.listing = True

    def read(self, size: int = -1) -> bytes:
        if self.listing:
            allowed = min(self._max_read_bytes, self._bytes_left)
            data = self._file.read(size if 0 <= size <= allowed else allowed + 1)
            if len(data) > allowed:
                raise RefusedError("an archive's list of its files is too large")
            self._bytes_left -= len(data)
            return data
        return self._file.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        # To seek in a compressed file is to unpack it, so a long way is gone in steps.
        while whence == os.SEEK_SET and offset > (step := self._file.tell() + _SEEK_STEP_BYTES):
            self._limits.check_time()
            if self._file.seek(step) != step or step > self._limits.max_bytes + (_MAX_TAR_HEADERS_MB << 20):
                raise EOFError("it ends too early")
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def seekable(self) -> bool:
        return True


def tar_entries(file: IO[bytes], limits: Limits) -> Iterator[Entry]:
    """Goes by the content, since a tar file's name often says another compression than it has."""
    start = file.read(512)
    file.seek(0)
    plain = start[257:262] == b"ustar"
    kind = "" if plain else next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), "")
    stream = _Guarded(DECOMPRESSORS[kind](file) if kind else file, limits, _MAX_TAR_HEADER_MB, _MAX_TAR_HEADERS_MB)
    tar, total_bytes = tarfile.TarFile(fileobj=cast(IO[bytes], stream)), 0

    def content(member: tarfile.TarInfo) -> IO[bytes]:
        if member.issym():
            return io.BytesIO(os.fsencode(member.linkname))
        # A hard link becomes a copy of the member that it names, so it reaches nothing on the node.
        if inner := tar.extractfile(member):
            return inner
        raise RefusedError(f'an artifact holds "{member.name:.200}", which is a device or a pipe')

    for each in tar:
        limits.check_size(total_bytes := total_bytes + max(each.size, 0))
        entry_kind: EntryKind = "folder" if each.isdir() else "link" if each.issym() else "file"
        yield Entry(each.name, entry_kind, partial(chunks_of, partial(content, each)), each.size, each.mode, each.mtime)
    stream.listing = False


def zip_entries(file: IO[bytes], limits: Limits) -> Iterator[Entry]:
    stream = _Guarded(file, limits, _MAX_ZIP_INDEX_MB, _MAX_ZIP_INDEX_MB)
    archive = zipfile.ZipFile(cast(IO[bytes], stream))
    stream.listing = False
    for each in archive.infolist():
        # zipfile unpacks the other methods into memory with no limit.
        if each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RefusedError(f'a zip archive holds "{each.filename:.200}", which is neither stored nor deflated')
        mode, modified_at = each.external_attr >> 16, time.mktime((*each.date_time, 0, 0, -1))
        kind: EntryKind = "folder" if each.is_dir() else "link" if stat.S_ISLNK(mode) else "file"
        read = partial(chunks_of, partial(archive.open, each))
        yield Entry(each.filename, kind, read, each.file_size, mode & 0o777 or 0o644, modified_at)
