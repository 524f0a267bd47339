"""Splitting an artifact's URL, and showing it without its credentials."""

import re
from urllib.parse import SplitResult, urlsplit

from serai.model.problem import SeraiError

MAX_HOST_LENGTH = 1_000
_AUTHORITY = re.compile(r"[^/]*+/\s*+/([^/?#]*+)")


class SourceError(SeraiError):
    """An artifact can never be downloaded as it is written.

    `culprit` is the text at fault. It may hold credentials, so the message does not quote it.
    """

    def __init__(self, message: str, culprit: str = "") -> None:
        super().__init__(message)
        self.culprit = culprit


def has_overlong_host(url: str) -> bool:
    """Whether the URL's host is too long to parse: `urlsplit` normalises one that is not ASCII in quadratic time."""
    authority = _AUTHORITY.match(url)
    return authority is not None and len(authority[1]) > MAX_HOST_LENGTH and not authority[1].isascii()


def split_url(text: str) -> SplitResult:
    if has_overlong_host(text):
        raise SourceError("an artifact's source has a host name that is too long", text)
    try:
        url = urlsplit(text)
        valid = bool(url.hostname) and url.port != 0 and text.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise SourceError("an artifact's source is not a valid URL", text)
    return url


def origin(url: SplitResult) -> str:
    """The scheme, host and port."""
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
