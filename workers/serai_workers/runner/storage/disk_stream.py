"""An ephemeral disk as one stream: for each folder, file and link a line of JSON, and after a file its contents.

Unlike tar, it can be resumed at any offset without reading what comes before, and a line has a bounded size. A task
may have left links anywhere, and the sender is another machine, so neither side follows a link.
"""

import hashlib
import json
import os
import stat
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined

MAX_ENTRIES = 1_000_000
MAX_DEPTH = 100
_MAX_LINE_BYTES = 256 << 10
_BLOCK_BYTES = 256 << 10


class _Entry(NamedTuple):
    kind: Literal["folder", "file", "link"]
    path: str
    mode: int
    uid: int
    gid: int
    modified_ns: int
    size: int
    target: str

    @property
    def line(self) -> bytes:
        return json.dumps(self).encode() + b"\n"


def disk_folders(tasks: Sequence[str]) -> list[str]:
    """The folders that make up a disk."""
    return ["alloc/data", *(f"{task}/local" for task in tasks)]


def measure(root: Path, folders: Sequence[str]) -> tuple[int, str]:
    """The stream's size, which is 0 if the folders are empty, and a digest of all but the files' contents."""
    size, digest, is_empty = 0, hashlib.sha256(), True
    for count, (entry, _) in enumerate(_entries(root, folders), 1):
        if count > MAX_ENTRIES:
            raise RefusedError(f"it is over the limit of {MAX_ENTRIES:,} files and folders")
        digest.update(line := entry.line)
        size += len(line) + entry.size
        is_empty &= entry.path in folders
    return 0 if is_empty else size, digest.hexdigest()


def has_files(root: Path, folders: Sequence[str]) -> bool:
    with closing(_entries(root, folders)) as entries:
        return any(entry.path not in folders for entry, _ in entries)


def blocks(root: Path, folders: Sequence[str], offset: int) -> Generator[bytes, None, None]:
    """The stream from that offset on."""
    with closing(_entries(root, folders)) as entries:
        for entry, parent in entries:
            line = entry.line
            if offset < len(line):
                yield line[offset:]
            offset = max(0, offset - len(line))
            if offset < entry.size:
                yield from _contents(entry, parent, offset)
            offset = max(0, offset - entry.size)


def _contents(entry: _Entry, parent: int, offset: int) -> Iterator[bytes]:
    with confined.open_in(parent, PurePosixPath(entry.path).name) as file:
        left = entry.size - file.seek(offset)
        while left and (block := file.read(min(left, _BLOCK_BYTES))):
            left -= len(block)
            yield block
        if left or os.fstat(file.fileno()).st_mtime_ns != entry.modified_ns:
            raise RefusedError(f'"{entry.path}" changed while it was being sent')


def _entries(root: Path, folders: Sequence[str]) -> Generator[tuple[_Entry, int], None, None]:
    """Each entry with its open parent, in a fixed order, a folder before what is in it."""
    for path in map(PurePosixPath, folders):
        with ExitStack() as stack:
            try:
                parent = stack.enter_context(confined.folder(root, path.parent))
                found = os.lstat(path.name, dir_fd=parent)
            except (FileNotFoundError, confined.EscapeError):
                continue
            if stat.S_ISDIR(found.st_mode):
                yield from _tree(parent, path, found.st_dev)


def _tree(parent: int, path: PurePosixPath, device: int) -> Iterator[tuple[_Entry, int]]:
    """Sockets, pipes, devices and whatever is mounted are left out."""
    found = os.lstat(path.name, dir_fd=parent)
    facts = str(path), stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid, found.st_mtime_ns
    if stat.S_ISLNK(found.st_mode):
        yield _Entry("link", *facts, 0, os.readlink(path.name, dir_fd=parent)), parent
    elif stat.S_ISREG(found.st_mode):
        yield _Entry("file", *facts, found.st_size, ""), parent
    elif stat.S_ISDIR(found.st_mode) and found.st_dev == device:
        if len(path.parts) > MAX_DEPTH:
            raise RefusedError(f"its folders are nested past the limit of {MAX_DEPTH} levels")
        yield _Entry("folder", *facts, 0, ""), parent
        folder = os.open(path.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            for name in sorted(os.listdir(folder)):  # noqa: PTH208 - a descriptor
                yield from _tree(folder, path / name, device)
        finally:
            os.close(folder)


def unpack(stream: IO[bytes], root: Path, folders: Collection[str]) -> None:
    """Writes the stream under `root`, which is empty. Raises RefusedError at anything that is not inside `folders`."""
    for folder in folders:
        (root / folder).parent.mkdir(exist_ok=True)
    # A folder gets its mode and time once all in it is written, which is when the stream leaves it.
    entered: list[_Entry] = []
    for count, line in enumerate(iter(lambda: stream.readline(_MAX_LINE_BYTES), b""), 1):
        entry = _parse(line)
        above, _, name = entry.path.rpartition("/")
        while entered and entered[-1].path != above:
            _finish_folder(root, entered.pop())
        is_inside = bool(entered) or (entry.kind == "folder" and entry.path in folders)
        if not is_inside or name in ("", ".", "..") or len(entered) > MAX_DEPTH or count > MAX_ENTRIES:
            raise RefusedError(f"the other node sent {entry.path[:200]!a}, which is no part of the disk")
        with confined.folder(root, PurePosixPath(above)) as parent:
            _create(entry, parent, name, stream)
        if entry.kind == "folder":
            entered.append(entry)
    while entered:
        _finish_folder(root, entered.pop())


def _parse(line: bytes) -> _Entry:
    with suppress(ValueError, TypeError, RecursionError):
        entry = _Entry(*json.loads(line))
        has_its_types = [type(each) for each in entry] == [str, str, int, int, int, int, int, str]
        if has_its_types and entry.kind in ("folder", "file", "link") and entry.size >= 0 and line.endswith(b"\n"):
            return entry
    raise RefusedError("what the other node sent cannot be read")


def _create(entry: _Entry, parent: int, name: str, stream: IO[bytes]) -> None:
    if entry.kind == "folder":
        os.mkdir(name, 0o700, dir_fd=parent)
    elif entry.kind == "link":
        os.symlink(entry.target, name, dir_fd=parent)
        with suppress(PermissionError):
            os.chown(name, entry.uid, entry.gid, dir_fd=parent, follow_symlinks=False)
        os.utime(name, ns=(entry.modified_ns,) * 2, dir_fd=parent, follow_symlinks=False)
    else:
        with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
            left = entry.size
            while left:
                if not (block := stream.read(min(left, _BLOCK_BYTES))):
                    raise RefusedError("what the other node sent ends inside a file")
                left -= file.write(block)
            file.flush()
            # No other machine gets to plant a program that runs as its owner.
            _set_facts(file.fileno(), entry, 0o777)


def _finish_folder(root: Path, entry: _Entry) -> None:
    with confined.folder(root, PurePosixPath(entry.path)) as folder:
        _set_facts(folder, entry, 0o7777)


def _set_facts(descriptor: int, entry: _Entry, mode_mask: int) -> None:
    with suppress(PermissionError):  # A runner that is not root keeps the files, as its tasks run as it does.
        os.fchown(descriptor, entry.uid, entry.gid)
    os.fchmod(descriptor, entry.mode & mode_mask)
    os.utime(descriptor, ns=(entry.modified_ns,) * 2)
