"""Unpacking a download into a task's folder."""

import bz2
import gzip
import io
import lzma
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO, cast

from serai_workers.runner import confined
from serai_workers.runner.errors import RefusedError

MAX_ENTRIES = 100_000
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, KeyError, RuntimeError)

_TARS = ("tar", "tar.gz", "tgz", "tar.bz2", "tbz2", "tar.xz", "txz")
_COMPRESSED: dict[str, Callable[[BinaryIO], Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_KINDS = (*_TARS, "zip", *_COMPRESSED)


def kind_of(path: str, option: str | None) -> str:
    """The empty text for a file to leave as it is."""
    if option is None or option.lower() in ("true", "1"):
        option = next((kind for kind in (*_KINDS, "zst", "tzst") if path.lower().endswith(f".{kind}")), "")
    if option.lower() in ("", "false", "0"):
        return ""
    if option.lower() not in _KINDS:
        raise RefusedError(
            f'"{option}" archives cannot be unpacked; use one of {", ".join(_KINDS)}, or archive = false'
        )
    return option.lower()


@dataclass
class Target:
    root: Path
    destination: PurePosixPath
    owner: confined.Owner
    max_bytes: int
    written_bytes: int = 0
    entries: int = 0

    def _place(self, name: str) -> PurePosixPath:
        self.entries += 1
        if self.entries > MAX_ENTRIES:
            raise RefusedError(f"an archive holds more than {MAX_ENTRIES} entries")
        if _leaves(name):
            raise confined.EscapeError(f'an artifact holds "{name}", which is outside its destination')
        return self.destination / posixpath.normpath(name)

    def add_folder(self, name: str) -> None:
        with confined.folder(self.root, self._place(name), create=True, owner=self.owner):
            pass

    def add_file(self, name: str, content: IO[bytes], mode: int = 0o644) -> None:
        confined.write(self.root, self._place(name), cast(BinaryIO, _Counted(content, self)), mode, self.owner)

    def add_link(self, name: str, target: str) -> None:
        if _leaves(posixpath.join(posixpath.dirname(name), target)):
            raise confined.EscapeError(f'an artifact links "{name}" to "{target}", which is outside its destination')
        confined.link(self.root, self._place(name), target, self.owner)


def _leaves(name: str) -> bool:
    return "\0" in name or posixpath.normpath(name).partition("/")[0] in ("", "..")


class _Counted(io.RawIOBase):
    """An archive's own account of its sizes cannot be trusted."""

    def __init__(self, content: IO[bytes], target: Target) -> None:
        self._content, self._target = content, target

    def read(self, size: int = -1) -> bytes:
        data = self._content.read(size)
        self._target.written_bytes += len(data)
        if self._target.written_bytes > self._target.max_bytes:
            limit_mb = self._target.max_bytes >> 20
            raise RefusedError(f"an artifact unpacks to more than SERAI_MAX_ARTIFACT_MB ({limit_mb} MB)")
        return data


def unpack(file: BinaryIO, kind: str, name: str, target: Target) -> None:
    """A single file is written as `name` or, where that is empty, as the destination itself."""
    if kind in _TARS:
        _untar(file, target)
    elif kind == "zip":
        _unzip(file, target)
    elif kind:
        target.add_file(name.removesuffix(f".{kind}"), _COMPRESSED[kind](file))
    else:
        target.add_file(name, file)


def _untar(file: BinaryIO, target: Target) -> None:
    with tarfile.open(fileobj=file) as archive:
        for member in archive:
            if member.isdir():
                target.add_folder(member.name)
            elif member.issym():
                target.add_link(member.name, member.linkname)
            elif content := archive.extractfile(member):
                target.add_file(member.name, content, member.mode)
            else:
                raise RefusedError(f'an artifact holds "{member.name}", which is a device or a pipe')


def _unzip(file: BinaryIO, target: Target) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            mode = member.external_attr >> 16
            with archive.open(member) as content:
                if member.is_dir():
                    target.add_folder(member.filename)
                elif stat.S_ISLNK(mode):
                    target.add_link(member.filename, content.read(4096).decode(errors="surrogateescape"))
                else:
                    target.add_file(member.filename, content, mode & 0o777 or 0o644)
