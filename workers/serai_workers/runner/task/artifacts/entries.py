"""The files, folders and links of an archive, a repository or a bucket, and choosing among them."""

import fnmatch
from collections.abc import Callable, Generator, Iterable
from pathlib import PurePosixPath
from typing import IO, Literal, NamedTuple

from serai_workers.runner.errors import RefusedError
from serai_workers.runner.task.artifacts.limits import Limits

Chunks = Generator[bytes, None, None]
EntryKind = Literal["folder", "file", "link"]


class Entry(NamedTuple):
    name: str
    kind: EntryKind
    read: Callable[[], Chunks]
    """A file's content, or a link's target."""
    size_bytes: int = 0
    mode: int = 0o644
    modified_at: float | None = None


def chunks_of(open_file: Callable[[], IO[bytes]]) -> Chunks:
    with open_file() as file:
        while chunk := file.read(1 << 18):
            yield chunk


def select(found: Iterable[Entry], pattern: str, limits: Limits) -> list[Entry]:
    """The entries under the one path that `pattern` matches, named from there, or all of them without a pattern.

    A file that matches keeps its own name.
    """
    wanted = pattern.replace("[^", "[!").split("/") if pattern else []
    depth, chosen, matched = len(wanted), [], set()
    for count, entry in enumerate(found, 1):
        limits.check_time()
        limits.check_count(count)
        parts = PurePosixPath(entry.name).parts
        if not wanted:
            chosen.append(entry)
        elif len(parts) >= depth and all(map(_matches, parts, wanted)):
            matched.add(parts[:depth])
            inner = parts[depth:] or (() if entry.kind == "folder" else parts[-1:])
            chosen.append(entry._replace(name="/".join(inner)))
    if wanted and len(matched) != 1:
        raise RefusedError(f'"//{pattern}" must match one path in the artifact, and it matches {len(matched)}')
    limits.check_size(sum(entry.size_bytes for entry in chosen))
    return chosen


def _matches(name: str, pattern: str) -> bool:
    # A repository's ".git" would otherwise match "*" beside the folder that is meant.
    return name == pattern or (name != ".git" and fnmatch.fnmatchcase(name, pattern))


def only_file(entries: Iterable[Entry]) -> Entry:
    files = [entry for entry in entries if entry.kind == "file"]
    if len(files) != 1:
        raise RefusedError(f"an artifact must be a single file here, and it holds {len(files)} files")
    return files[0]
