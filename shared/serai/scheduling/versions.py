"""The requirements of the `version` and `semver` operators, such as `>= 1.2, < 2.0`."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

# No real version is this long, and the limit keeps the arithmetic on its numbers cheap.
MAX_VERSION_LENGTH = 256

_WORDS = r"[0-9A-Za-z~-]+(?:\.[0-9A-Za-z~-]+)*"
_VERSION = re.compile(rf"v?([0-9]+(?:\.[0-9]+)*)(?:(-|(?=[A-Za-z~]))({_WORDS}))?(?:\+{_WORDS})?")
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_SIGNS = (">=", "<=", "!=", "~>", ">", "<", "=")


class Version(NamedTuple):
    """Compares in order of precedence. Build metadata (`+ent`) has none, and is dropped."""

    release: tuple[int, ...]
    """Without trailing zeros, so that 1.2 equals 1.2.0."""
    final: bool
    prerelease: tuple[tuple[bool, int, str], ...]


class Bound(NamedTuple):
    sign: str
    version: Version
    written: tuple[int, ...]
    """The numbers as written: `~> 1.2` allows more than `~> 1.2.0`."""


class Requirement(NamedTuple):
    bounds: tuple[Bound, ...]
    semver: bool

    def allows(self, text: str) -> bool:
        version = parse_version(text)
        return version is not None and all(self._within(version, bound) for bound in self.bounds)

    def _within(self, version: Version, bound: Bound) -> bool:
        if bound.sign in ("=", "!="):
            return (version == bound.version) == (bound.sign == "=")
        if not self.semver and not version.final and (bound.version.final or version.release != bound.version.release):
            return False
        if bound.sign != "~>":
            return _ORDERINGS[bound.sign](version, bound.version)
        fixed = bound.written[:-1]
        padded = version.release + (0,) * len(fixed)
        return version.final == bound.version.final and version >= bound.version and padded[: len(fixed)] == fixed


def _parse(text: str, strict: bool) -> tuple[Version, tuple[int, ...]] | None:
    match = _VERSION.fullmatch(text) if len(text) <= MAX_VERSION_LENGTH else None
    if match is None or (strict and match[3] and not match[2]):
        return None
    release = written = tuple(map(int, match[1].split(".")))
    while release and release[-1] == 0:
        release = release[:-1]
    words = match[3].split(".") if match[3] else []
    prerelease = tuple((False, int(word), "") if word.isdigit() else (True, 0, word) for word in words)
    return Version(release, not words, prerelease), written


@lru_cache(maxsize=4096)
def parse_version(text: str) -> Version | None:
    parsed = _parse(text, strict=False)
    return parsed[0] if parsed else None


@lru_cache(maxsize=1024)
def parse_requirement(text: str, semver: bool) -> Requirement | None:
    """None if the text is no requirement. `semver` has no `~>`, and wants a hyphen before a prerelease."""
    bounds = []
    for part in map(str.strip, text.split(",")):
        sign = next((sign for sign in _SIGNS if part.startswith(sign)), "")
        parsed = _parse(part.removeprefix(sign).lstrip(), strict=semver)
        if parsed is None or (semver and sign == "~>"):
            return None
        bounds.append(Bound(sign or "=", *parsed))
    return Requirement(tuple(bounds), semver)
