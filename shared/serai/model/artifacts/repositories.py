"""A git repository as an artifact's source."""

import base64
import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar
from urllib.parse import unquote

from serai.model.artifacts.urls import SourceError, origin, split_url

TRANSPORTS = ("https", "http", "ssh", "git")
"""The only ones that git may use, also for submodules. The others read the node's files, or run programs."""

_FORGE = re.compile(r"(?:github\.com|gitlab\.com|bitbucket\.org)/", re.IGNORECASE)
_SCP_LIKE = re.compile(r"(?P<login>[\w.+-]++@(?:[\w.-]++|\[[0-9a-fA-F:]++\]))(?::/?|/)(?P<path>.+)")
# Nothing that ssh could take for an option, or that a shell would expand.
_HOST = re.compile(r"\w[\w.-]*|[0-9a-f:]+", re.ASCII)
_SSH_USER = re.compile(r"(\w[\w.+@-]*)?", re.ASCII)
_REF = re.compile(r"([^-+\s:*?\[\\][^\s:*?\[\\]*)?")


@dataclass(frozen=True)
class Repository:
    OPTIONS: ClassVar = ("ref", "depth", "sshkey")

    origin: str
    """The scheme, host and port, and for SSH the user."""
    url_path: str
    ref: str = ""
    depth: int = 0
    login: tuple[str, str] | None = field(default=None, repr=False)
    ssh_key: bytes = field(default=b"", repr=False)

    @property
    def path(self) -> str:
        return unquote(self.url_path)

    def __str__(self) -> str:
        return self.origin + self.url_path


def is_shorthand(address: str) -> bool:
    """Whether an address with no `git::` and no scheme means a repository."""
    return bool(_FORGE.match(address)) or address.startswith("git@")


def expand_shorthand(address: str) -> tuple[str, str]:
    """The URL that an address stands for, and the subfolder that it goes on to name."""
    if _FORGE.match(address):
        parts = address.rstrip("/").split("/")
        if len(parts) < 3:
            raise SourceError(f"a repository is written {parts[0].lower()}/OWNER/NAME", address)
        # GitLab's groups nest, so there ".git" may mark a later end.
        end = next((index for index, part in enumerate(parts) if index > 1 and part.endswith(".git")), 2) + 1
        return f"https://{'/'.join(parts[:end]).removesuffix('.git')}.git", "/".join(parts[end:])
    if found := _SCP_LIKE.fullmatch(address):
        return f"ssh://{found['login']}/{found['path']}", ""
    return address, ""


def parse_repository(address: str, options: Mapping[str, str]) -> Repository:
    ref, depth, key = (options.get(name, "").strip() for name in Repository.OPTIONS)
    if not (_REF.fullmatch(ref) and ref.isprintable()):
        raise SourceError('an artifact\'s "ref" must be a branch, a tag or a commit', ref)
    if not re.fullmatch(r"[0-9]{0,9}", depth):
        raise SourceError('an artifact\'s "depth" must be a number of commits', depth)
    ssh_key = _ssh_key(key) if key else b""
    scheme, separator, _ = address.partition("://")
    if not separator or scheme.lower() not in TRANSPORTS:
        raise SourceError(
            "a repository's address is an https://, http://, ssh:// or git:// URL, or USER@HOST:PATH", address
        )
    url = split_url(address)
    user, password = unquote(url.username or ""), unquote(url.password or "")
    if not _HOST.fullmatch(url.hostname or "") or not (user + password + unquote(url.path)).isprintable():
        raise SourceError("a repository's address is not a valid URL", address)
    if url.scheme.startswith("http"):
        start, login = origin(url), (user, password) if user or password else None
    elif password or not _SSH_USER.fullmatch(user):
        raise SourceError(f'{url.scheme}:// takes a plain user name and no password; see the option "sshkey"', address)
    else:
        start, login = origin(url).replace("://", f"://{user}@" if user else "://"), None
    return Repository(start, url.path, "" if ref == "HEAD" else ref, int(depth or 0), login, ssh_key)


def _ssh_key(text: str) -> bytes:
    try:
        key = base64.b64decode("".join(text.split()) + "==")
    except ValueError:
        key = b""
    if b"PRIVATE KEY-----" not in key:
        raise SourceError('an artifact\'s "sshkey" must be a private key in base64, as from "base64 -w0 FILE"', text)
    # OpenSSH reads no key that has a byte-order mark or CRLF, or that lacks its last line end.
    return b"".join(line.strip() + b"\n" for line in key.removeprefix(codecs.BOM_UTF8).strip().splitlines())
