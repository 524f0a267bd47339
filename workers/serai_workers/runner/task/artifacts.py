"""Downloading a task's artifacts."""

import hashlib
import posixpath
import tempfile
import threading
import time
from pathlib import Path
from typing import BinaryIO, cast
from urllib.parse import SplitResult, unquote, urlencode, urlsplit

import httpx

from serai.model.job import Artifact
from serai.model.problem import SeraiError
from serai_workers.runner import confined
from serai_workers.runner.errors import CancelledError, RefusedError
from serai_workers.runner.task import archives

SILENCE_TIMEOUT_S = 30
TOTAL_TIMEOUT_S = 1800
_OWN_OPTIONS = ("checksum", "archive", "filename")
_ALGORITHM_BY_LENGTH = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}


class ArtifactError(SeraiError):
    """A download failed, and may not the next time."""


def fetch(
    artifact: Artifact, root: Path, folder: Path, owner: confined.Owner, max_bytes: int, cancelled: threading.Event
) -> None:
    """Nothing reaches the task's folder before its checksum has matched."""
    url, options = _split(artifact)
    # The query and the user part of a URL may hold credentials.
    shown = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    destination = confined.locate(root, folder, artifact.destination)
    name = options.get("filename") or posixpath.basename(unquote(url.path))
    kind = archives.kind_of(unquote(url.path), options.get("archive"))
    checksum = _checksum(options.get("checksum", ""))
    with tempfile.TemporaryFile(dir=root) as scratch:
        file = cast(BinaryIO, scratch)
        try:
            _download(url.geturl(), artifact, file, max_bytes, cancelled)
        except (httpx.HTTPError, httpx.InvalidURL, ArtifactError) as error:
            raise ArtifactError(f"could not download {shown}: {_reason(error)}") from None
        if checksum:
            scratch.seek(0)
            if (found := hashlib.file_digest(scratch, checksum[0]).hexdigest()) != checksum[1]:
                raise ArtifactError(f"the {checksum[0]} checksum of {shown} is {found}, and not {checksum[1]}")
        file.seek(0)
        target = archives.Target(root, destination, owner if artifact.chown else confined.UNCHANGED, max_bytes)
        try:
            archives.unpack(file, kind, "" if artifact.mode == "file" else name or "artifact", target)
        except archives.DAMAGE as error:
            raise ArtifactError(f"could not unpack {shown}: {error}") from None


def _split(artifact: Artifact) -> tuple[SplitResult, dict[str, str]]:
    """Options may stand in the query too. The rest of it is kept byte for byte, since it may be signed."""
    source = artifact.source.strip().removeprefix("http::").removeprefix("https::")
    try:
        url = urlsplit(source)
    except ValueError:
        raise RefusedError("an artifact's source is not a valid URL") from None
    if url.scheme not in ("http", "https") or not url.netloc:
        kind = f'a "{url.scheme}" source' if url.scheme else "a source with no scheme"
        raise RefusedError(f"artifacts come only over http:// and https://, and this one has {kind}")
    pairs = [pair.partition("=") for pair in url.query.split("&") if pair]
    options = {name: unquote(value) for name, _, value in pairs if name in _OWN_OPTIONS} | artifact.options
    query = ["".join(pair) for pair in pairs if pair[0] not in _OWN_OPTIONS]
    query += [urlencode([option]) for option in options.items() if option[0] not in _OWN_OPTIONS]
    return url._replace(query="&".join(query)), options


def _checksum(text: str) -> tuple[str, str] | None:
    if not text.strip():
        return None
    algorithm, _, digest = text.strip().lower().rpartition(":")
    fitting = _ALGORITHM_BY_LENGTH.get(len(digest))
    if not fitting or algorithm not in ("", fitting) or digest.strip("0123456789abcdef"):
        raise RefusedError('an artifact\'s checksum must be "md5:", "sha1:", "sha256:" or "sha512:" and its hex digits')
    return fitting, digest


def _download(url: str, artifact: Artifact, file: BinaryIO, max_bytes: int, cancelled: threading.Event) -> None:
    deadline = time.monotonic() + TOTAL_TIMEOUT_S
    headers = {"Accept-Encoding": "identity", **artifact.headers}
    with httpx.stream(
        "GET", url, headers=headers, follow_redirects=True, timeout=SILENCE_TIMEOUT_S, verify=not artifact.insecure
    ) as response:
        if not response.is_success:
            raise ArtifactError(f"the server answered {response.status_code} {response.reason_phrase}")
        for chunk in response.iter_raw():
            if cancelled.is_set():
                raise CancelledError
            if file.tell() + len(chunk) > max_bytes:
                raise RefusedError(f"an artifact is larger than SERAI_MAX_ARTIFACT_MB ({max_bytes >> 20} MB)")
            if time.monotonic() > deadline:
                raise ArtifactError(f"it took longer than {TOTAL_TIMEOUT_S // 60} minutes")
            file.write(chunk)


def _reason(error: Exception) -> str:
    # This kind quotes the header that it refuses.
    return "a header is not valid" if isinstance(error, httpx.LocalProtocolError) else str(error) or "it timed out"
