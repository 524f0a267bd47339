"""An artifact's checksum, as a job gives it or as a file of checksums lists it."""

import re
from typing import NamedTuple

from serai.model.artifacts.urls import SourceError

_ALGORITHM_BY_LENGTH = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
_GNU = re.compile(r"(?P<digest>[0-9a-fA-F]++)(?:[ \t]++\*?(?P<name>.+))?")
_BSD = re.compile(r"[\w-]++ ?\((?P<name>.+)\) ?= ?(?P<digest>[0-9a-fA-F]++)")


class Checksum(NamedTuple):
    algorithm: str
    digest: str


def parse_checksum(text: str) -> Checksum:
    """Parses `type:digest`, or a digest alone."""
    algorithm, _, digest = text.lower().rpartition(":")
    fitting = _ALGORITHM_BY_LENGTH.get(len(digest))
    if not fitting or algorithm not in ("", fitting) or digest.strip("0123456789abcdef"):
        raise SourceError(
            'an artifact\'s checksum must be "md5:", "sha1:", "sha256:" or "sha512:" and its hex digits, '
            'or "file:" and a URL',
            text,
        )
    return Checksum(fitting, digest)


def find_checksum(listing: bytes, path: str) -> Checksum | None:
    """The checksum of `path` in a list in GNU or BSD style.

    The line that names most of the path's end wins, and a line that names no file fits any.
    """
    # PowerShell writes UTF-16.
    text = listing.decode("utf-16" if listing[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    fitting: dict[str, str] = {}
    for line in map(str.strip, text.splitlines()):
        if (found := _GNU.fullmatch(line) or _BSD.fullmatch(line)) and len(found["digest"]) in _ALGORITHM_BY_LENGTH:
            name = "" if found["name"] in (None, "-") else found["name"].removeprefix("./").lstrip("/")
            if not name or f"/{path}".endswith(f"/{name}"):
                fitting.setdefault(name, found["digest"])
    return parse_checksum(fitting[max(fitting, key=len)]) if fitting else None
