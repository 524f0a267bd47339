"""Downloading one artifact, checking it and unpacking it."""

import hashlib
import posixpath
import tempfile
import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import IO

from serai.model.artifacts.checksums import Checksum, find_checksum
from serai.model.artifacts.source import TARS, Source, parse_source
from serai.model.artifacts.urls import SourceError
from serai.model.job import Artifact
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined
from serai_workers.runner.task.artifacts import archives
from serai_workers.runner.task.artifacts.destination import Destination
from serai_workers.runner.task.artifacts.entries import Entry, chunks_of, only_file, select
from serai_workers.runner.task.artifacts.getters import Getters
from serai_workers.runner.task.artifacts.limits import (
    MAX_CHECKSUM_FILE_MB,
    ArtifactError,
    DownloadError,
    Limits,
    MissingError,
    read_whole,
)


def fetch(
    artifact: Artifact,
    root: Path,
    folder: Path,
    owner: confined.Owner,
    max_bytes: int,
    cancelled: threading.Event,
    lent: str = "",
) -> None:
    """Downloads and unpacks an artifact. Nothing reaches the task's folder before its checksum has matched.

    `lent` lists, with commas, which of git, s3 and gcs may use the machine's own credentials.
    """
    try:
        source = parse_source(artifact.source, artifact.options, artifact.mode)
    except SourceError as error:
        raise RefusedError(str(error)) from None
    limits, path = Limits(max_bytes, cancelled), confined.locate(root, folder, artifact.destination)
    destination = Destination(root, path, owner if artifact.chown else confined.UNCHANGED, limits)
    # With either, a job could have the credentials sent to another server than they are meant for.
    misleading = artifact.insecure or "host" in map(str.lower, artifact.headers)
    with ExitStack() as stack:
        getters = Getters(artifact, root, limits, [] if misleading else lent.split(","), stack)
        try:
            _FETCHERS[source.shape](source, getters, destination)
        except DownloadError as error:
            raise ArtifactError(f"could not download {source.location}: {error}") from None


def _fetch_file(source: Source, getters: Getters, destination: Destination) -> None:
    checksum, limits = _checksum(source, getters), getters.limits
    with tempfile.TemporaryFile(dir=getters.root) as file:
        with closing(getters.file(source)) as chunks:
            for chunk in chunks:
                limits.check_time()
                limits.check_size(file.tell() + len(chunk))
                file.write(chunk)
        file.seek(0)
        if checksum and (found := hashlib.file_digest(file, checksum.algorithm).hexdigest()) != checksum.digest:
            raise ArtifactError(
                f"the {checksum.algorithm} checksum of {source.location} is {found}, and not {checksum.digest}"
            )
        file.seek(0)
        try:
            entries = _unpacked(file, source, limits)
            for entry in [only_file(entries)._replace(name="")] if getters.artifact.mode == "file" else entries:
                destination.add(entry)
        except archives.DAMAGE as error:
            raise ArtifactError(f"could not unpack {source.location}: {error!s:.300}") from None


def _fetch_folder(source: Source, getters: Getters, destination: Destination) -> None:
    for entry in select(getters.folder(source), source.subfolder, getters.limits):
        destination.add(entry)


def _fetch_either(source: Source, getters: Getters, destination: Destination) -> None:
    """Tries the object first, since to read one takes no right to list its bucket."""
    try:
        _fetch_file(source, getters, destination)
    except MissingError as as_object:
        try:
            _fetch_folder(source, getters, destination)
        except MissingError as as_prefix:
            if str(as_prefix) == str(as_object):
                raise
            raise DownloadError(f"{as_object}; as a prefix, {as_prefix}") from None


_FETCHERS = {"file": _fetch_file, "folder": _fetch_folder, "either": _fetch_either}


def _unpacked(file: IO[bytes], source: Source, limits: Limits) -> Iterable[Entry]:
    kind = source.archive
    if kind in TARS:
        return select(archives.tar_entries(file, limits), source.subfolder, limits)
    if kind == "zip":
        return select(archives.zip_entries(file, limits), source.subfolder, limits)
    name = source.filename or posixpath.basename(source.path)
    if kind and name.lower().endswith(f".{kind}"):
        name = name[: -len(f".{kind}")]
    content = archives.DECOMPRESSORS[kind](file) if kind else file
    return [Entry(name or "artifact", "file", partial(chunks_of, lambda: content))]


def _checksum(source: Source, getters: Getters) -> Checksum | None:
    if not isinstance(listing := source.checksum, Source):
        return listing
    try:
        with closing(getters.file(listing)) as chunks:
            lines = read_whole(chunks, MAX_CHECKSUM_FILE_MB, f"the file of checksums {listing.location}")
    except DownloadError as error:
        raise ArtifactError(f"could not download {listing.location}: {error}") from None
    if found := find_checksum(lines, source.path):
        return found
    raise ArtifactError(f"{listing.location} holds no checksum of {source.location}")
