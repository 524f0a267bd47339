"""An artifact's source and options, as `[GETTER::]ADDRESS[//SUBFOLDER][?OPTIONS]`."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import unquote, urlencode

from serai.model.artifacts.buckets import GcsPath, S3Path, bucket_service, parse_gcs, parse_s3
from serai.model.artifacts.checksums import Checksum, parse_checksum
from serai.model.artifacts.repositories import Repository, expand_shorthand, is_shorthand, parse_repository
from serai.model.artifacts.urls import SourceError, origin, split_url

TARS = ("tar", "tar.gz", "tgz", "tar.bz2", "tbz2", "tar.xz", "txz", "tar.zst", "tzst")
_FOLDER_ARCHIVES = (*TARS, "zip")
_ARCHIVES = (*_FOLDER_ARCHIVES, "gz", "bz2", "xz", "zst")
_COMMON_OPTIONS = ("archive", "checksum", "filename")
_GETTERS = {"http": "http", "https": "http", "git": "git", "s3": "s3", "gcs": "gcs", "gs": "gcs"}
_FORCED = re.compile(r"([A-Za-z0-9]{1,20})::")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,20})://")


@dataclass(frozen=True)
class WebFile:
    url: str = field(repr=False)
    """As it is requested, with any password and query."""
    path: str
    shown: str

    def __str__(self) -> str:
        return self.shown


Location = WebFile | Repository | S3Path | GcsPath
"""Where a download is. As text, each leaves out its credentials."""


@dataclass(frozen=True)
class Source:
    location: Location
    shape: Literal["file", "folder", "either"]
    """What is downloaded. Only the bucket can tell whether a key is an object or a prefix."""
    member: str = ""
    """The one file that is wanted of a repository or a prefix."""
    archive: str = ""
    subfolder: str = ""
    filename: str = ""
    checksum: "Checksum | Source | None" = None
    """The checksum, or the file that lists it."""

    @property
    def path(self) -> str:
        return posixpath.join(self.location.path, self.member) if self.member else self.location.path


def is_mercurial(text: str) -> bool:
    return text.strip().lower().startswith(("hg::", "hg://"))


def parse_source(text: str, options: Mapping[str, str], mode: str = "any") -> Source:
    """Raises `SourceError` for what no node could download. `options` win over those in the text's query."""
    text, _, fragment = text.strip().partition("#")
    address, _, query = text.partition("?")
    getter, address = _getter(address)
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    # A "+" stays one, since keys in base64 are often pasted in as they are.
    given = {unquote(name): unquote(value) for name, _, value in pairs} | dict(options)
    checksum = _checksum(given.get("checksum", "").strip())
    address, subfolder = _split_subfolder(address, getter)
    archive = _archive(unquote(address), given.get("archive"))
    location: Location
    if getter == "http":
        if archive not in _FOLDER_ARCHIVES and subfolder is not None:
            # A single file has no subfolder, so the slashes are part of its path.
            address, subfolder = f"{address}//{subfolder}", None
            archive = _archive(unquote(address), given.get("archive"))
        # The rest of the query is left as it is: it may be signed.
        replaced = {*_COMMON_OPTIONS, *options}
        kept = ["".join(pair) for pair in pairs if unquote(pair[0]) not in replaced]
        kept += [urlencode([option]) for option in options.items() if option[0] not in _COMMON_OPTIONS]
        location = _web_file(address, "&".join(kept))
    else:
        location = _other_location(getter, address, given, fragment)
    source = Source(location, "file", "", archive, _subfolder(subfolder or ""), given.get("filename", ""), checksum)
    return source if getter == "http" else _shaped(source, mode, text + "".join(options.values()))


def _getter(address: str) -> tuple[str, str]:
    """Which of http, git, s3 and gcs fetches an address, and the address without a prefix that says so."""
    forced = _FORCED.match(address)
    if found := forced or _SCHEME.match(address):
        if (name := found[1].lower()) not in _GETTERS:
            advice = '; put "git::" in front of a repository' if "ssh" in name else ""
            raise SourceError(f'artifacts come over HTTP, git, S3 and GCS, and not from "{found[0]}"{advice}', name)
        return _GETTERS[name], address[forced.end() :] if forced else address
    if getter := "git" if is_shorthand(address) else bucket_service(address):
        return getter, address
    raise SourceError("an artifact's source is not a URL, and files on the node cannot be artifacts", address)


def _split_subfolder(address: str, getter: str) -> tuple[str, str | None]:
    start = scheme.end() if (scheme := _SCHEME.match(address)) else 0
    if getter == "http":  # A URL's path may itself start with two slashes.
        start = address.find("/", start) + 1 or len(address)
    before, slashes, after = address[start:].partition("//")
    address, subfolder = address[:start] + before, after if slashes else None
    if getter == "git":
        address, inner = expand_shorthand(address)
        subfolder = f"{inner}/{after}" if inner else subfolder
    return address, subfolder


def _subfolder(text: str) -> str:
    parts = [part for part in unquote(text).split("/") if part not in ("", ".")]
    if ".." in parts:
        raise SourceError('what follows "//" in an artifact\'s source may not hold ".."', text)
    return "/".join(parts)


def _archive(path: str, option: str | None) -> str:
    """The format to unpack a download as, or "" for a file to leave as it is."""
    kind = "true" if option is None else option.strip().lower()
    if kind in ("true", "t", "1"):
        return next((ending for ending in _ARCHIVES if path.lower().endswith(f".{ending}")), "")
    if kind in ("", "false", "f", "0"):
        return ""
    if kind not in _ARCHIVES:
        message = f'"{kind:.20}" archives cannot be unpacked; use one of {", ".join(_ARCHIVES)}, or archive = false'
        raise SourceError(message, kind)
    return kind


def _checksum(text: str) -> Checksum | Source | None:
    if not text.lower().startswith("file:"):
        return parse_checksum(text) if text else None
    try:
        return parse_source(text[len("file:") :], {"checksum": "", "archive": "false"}, "file")
    except SourceError as error:
        raise SourceError(f"the file of checksums cannot be downloaded: {error}", text) from None


def _web_file(address: str, query: str) -> WebFile:
    if not address.lower().startswith(("http://", "https://")):
        raise SourceError("an artifact's source is not an http:// or https:// URL", address)
    url = split_url(address)
    return WebFile(f"{address}?{query}" if query else address, unquote(url.path), origin(url) + url.path)


def _other_location(getter: str, address: str, given: Mapping[str, str], fragment: str) -> Location:
    known = (*_COMMON_OPTIONS, *{"git": Repository.OPTIONS, "s3": S3Path.OPTIONS, "gcs": GcsPath.OPTIONS}[getter])
    for name, value in given.items():
        if name not in known:
            # Text with no value, or unlike a name, could be a piece of a password.
            named = f'the option "{name}"' if value and re.fullmatch(r"[A-Za-z_-]{1,40}", name) else "an option"
            raise SourceError(f"an artifact has {named} that {getter} lacks; it has {', '.join(known)}", name)
    if getter == "gcs":
        return parse_gcs(address, fragment)
    if fragment:
        advice = 'use the option "ref"' if getter == "git" else 'write it "%23"'
        raise SourceError(f'a "#" means nothing in a source for {getter}; {advice}', fragment)
    return parse_repository(address, given) if getter == "git" else parse_s3(address, given)


def _shaped(source: Source, mode: str, text: str) -> Source:
    """A source in a repository or a bucket, once it is settled whether one file or a folder is downloaded."""
    location, listing = source.location, source.checksum
    if isinstance(location, S3Path) and isinstance(listing, Source):
        other = listing.location
        if isinstance(other, S3Path) and other.endpoint == location.endpoint and not (other.keys or other.profile):
            other = replace(other, keys=location.keys, profile=location.profile, region=location.region)
            source = replace(source, checksum=replace(listing, location=other))
    version = location.version if isinstance(location, S3Path | GcsPath) else ""
    if source.subfolder and source.archive not in _FOLDER_ARCHIVES:
        if source.archive or version:
            raise SourceError('an artifact that is a single file has no "//" subfolder', text)
        if mode == "file" or (source.checksum and mode != "dir"):
            return replace(source, member=source.subfolder, subfolder="")
    elif isinstance(location, Repository):
        if source.archive or mode == "file":
            # As in go-getter, the address's last part is a file at the top of the repository.
            path, _, name = location.url_path.rpartition("/")
            if not path or not name or name.endswith(".git"):
                raise SourceError('a repository is not a single file; name one of its files after "//"', text)
            return replace(source, location=replace(location, url_path=path), member=unquote(name))
    elif location.path and not location.path.endswith("/"):
        if source.archive or mode == "file" or (mode != "dir" and (source.checksum or version)):
            return source
        if mode != "dir":
            return replace(source, shape="either")
    if source.checksum or version or source.archive or mode == "file":
        wanted = "a checksum" if source.checksum else "a version" if version else "one file"
        raise SourceError(f"an artifact asks for {wanted}, and its source is a folder", text)
    return replace(source, shape="folder")
