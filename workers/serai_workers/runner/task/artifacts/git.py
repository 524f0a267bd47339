"""Cloning a repository into a folder that no task can reach, from which its files are then copied."""

import io
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from serai.model.artifacts.repositories import Repository
from serai_workers.runner.task.artifacts.entries import Entry, EntryKind, chunks_of
from serai_workers.runner.task.artifacts.git_command import GitCommand
from serai_workers.runner.task.artifacts.limits import DownloadError, Limits

# What a clone does not bring, or with a depth cannot be asked for.
_FETCHED_BY_NAME = re.compile(r"refs/.+|[0-9a-fA-F]{40}|[0-9a-fA-F]{64}")
_MEASURE_EVERY_S = 0.25
_LINK_MODE, _SUBMODULE_MODE = "120000", "160000"


class Clone:
    def __init__(self, repository: Repository, command: GitCommand, folder: Path, limits: Limits) -> None:
        self._repository, self._command, self._folder, self._limits = repository, command, folder, limits
        self._measure_at = 0.0

    def entries(self) -> Iterator[Entry]:
        """The checked-out files, with those of submodules and with `.git`."""
        self._folder.mkdir()
        self._check_out()
        self._measure()
        links = set(self._links(""))
        for name, status in _walk(self._folder):
            # git's output was decoded with replacement characters.
            is_link = os.fsencode(name).decode(errors="replace") in links
            kind: EntryKind = "folder" if stat.S_ISDIR(status.st_mode) else "link" if is_link else "file"
            if kind == "folder" or stat.S_ISREG(status.st_mode):
                read = partial(chunks_of, partial(io.FileIO, self._folder / name))
                size_bytes = 0 if kind == "folder" else status.st_size
                yield Entry(name, kind, read, size_bytes, 0o755 if status.st_mode & stat.S_IXUSR else 0o644)

    def _check_out(self) -> None:
        ref = self._repository.ref
        depth = [f"--depth={self._repository.depth}"] if self._repository.depth else []
        fetched = bool(_FETCHED_BY_NAME.fullmatch(ref))
        branch = [f"--branch={ref}"] if ref and depth and not fetched else []
        later = ["--no-checkout"] if ref and not branch else []
        try:
            self._git("clone", "--quiet", *depth, *branch, *later, "--", str(self._repository), ".")
        except DownloadError as error:
            if branch and "not found in upstream" in str(error):
                raise DownloadError(f"{error}; with a depth, a ref is a branch, a tag or a commit's full ID") from None
            raise
        if fetched:
            self._git("fetch", "--quiet", "--no-recurse-submodules", *depth, "--", "origin", ref)
        if later:
            self._git("checkout", "--quiet", "--force", "FETCH_HEAD" if fetched else ref, "--")
        if (self._folder / ".gitmodules").exists():
            self._git("submodule", "--quiet", "update", "--init", "--recursive", *depth)

    def _links(self, prefix: str) -> Iterator[str]:
        """The files that stand for links, in the repository or submodule at `prefix` and in those under it."""
        staged = self._command.run(self._folder / prefix, "ls-files", "-z", "--stage", watch=self._watch)
        for line in staged.split("\0"):
            name = prefix + line.partition("\t")[2]
            if line.startswith(_LINK_MODE):
                yield name
            elif line.startswith(_SUBMODULE_MODE) and (self._folder / name / ".git").exists():
                yield from self._links(f"{name}/")

    def _git(self, *arguments: str) -> str:
        return self._command.run(self._folder, *arguments, watch=self._watch)

    def _watch(self) -> None:
        self._limits.check_time()
        if (started := time.monotonic()) >= self._measure_at:
            self._measure()
            # A large clone is slow to measure, and most of the time should be git's.
            self._measure_at = started + max(_MEASURE_EVERY_S, 4 * (time.monotonic() - started))

    def _measure(self) -> None:
        size_bytes = 0
        for count, (_, status) in enumerate(_walk(self._folder), 1):
            self._limits.check_count(count)
            self._limits.check_size(size_bytes := size_bytes + status.st_size * stat.S_ISREG(status.st_mode))


def _walk(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Each path under a folder in which git may be at work, from that folder."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(top / prefix) as found:
            for each in found:
                try:
                    status = each.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                yield prefix + each.name, status
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{prefix}{each.name}/")
