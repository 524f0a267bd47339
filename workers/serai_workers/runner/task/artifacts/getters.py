"""Choosing what downloads from a location."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from serai.model.artifacts.buckets import GcsPath, S3Path
from serai.model.artifacts.repositories import Repository
from serai.model.artifacts.source import Source, WebFile
from serai.model.job import Artifact
from serai_workers.runner.state import removal
from serai_workers.runner.task.artifacts.entries import Chunks, Entry, only_file, select
from serai_workers.runner.task.artifacts.gcs import Gcs
from serai_workers.runner.task.artifacts.git import Clone
from serai_workers.runner.task.artifacts.git_command import GitCommand
from serai_workers.runner.task.artifacts.limits import Limits
from serai_workers.runner.task.artifacts.web import Web

if TYPE_CHECKING:
    from serai_workers.runner.task.artifacts.s3 import S3


@dataclass
class Getters:
    """The downloads of one artifact. What they hold open or leave in `root` lasts until `stack` is closed."""

    artifact: Artifact
    root: Path
    limits: Limits
    lent: list[str]
    stack: ExitStack

    def file(self, source: Source) -> Chunks:
        location = source.location
        if isinstance(location, WebFile):
            return self._web.read(location.url)
        if source.member or isinstance(location, Repository):
            return only_file(select(self.folder(source), source.member, self.limits)).read()
        return self._bucket(location).read()

    def folder(self, source: Source) -> Iterable[Entry]:
        location = source.location
        assert not isinstance(location, WebFile)
        return (self._clone(location) if isinstance(location, Repository) else self._bucket(location)).entries()

    @cached_property
    def _web(self) -> Web:
        return self.stack.enter_context(closing(Web(self.artifact, self.limits)))

    def _bucket(self, location: S3Path | GcsPath) -> "S3 | Gcs":
        if isinstance(location, GcsPath):
            return Gcs(location, self._web, lent="gcs" in self.lent)
        from serai_workers.runner.task.artifacts.s3 import S3  # botocore is large.

        return S3(location, self._web, lent="s3" in self.lent)

    def _clone(self, repository: Repository) -> Clone:
        scratch = Path(tempfile.mkdtemp(prefix=".clone-", dir=self.root)).absolute()
        self.stack.callback(removal.remove_tree, scratch)
        command = GitCommand(repository, self.artifact, scratch, self.stack, lent="git" in self.lent)
        return Clone(repository, command, scratch / "clone", self.limits)
