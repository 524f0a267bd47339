"""Mistakes in a file, while their places are still offsets into its text."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from serai.jobspec.hcl.limits import MAX_PROBLEMS


class Finding(NamedTuple):
    message: str
    at: int | None
    hint: str = ""
    # Names to draw a hint from. Matching is slow, and `try()` discards most findings, so it waits until one is shown.
    near: tuple[str, Iterable[str]] | None = None


class HclError(Exception):
    """An expression has no value. With no findings, the cause has been reported already."""

    def __init__(
        self, message: str = "", at: int | None = None, hint: str = "", near: tuple[str, Iterable[str]] | None = None
    ) -> None:
        super().__init__(message)
        self.findings = [Finding(message, at, hint, near)] if message else []

    def place(self, at: int, prefix: str = "") -> "HclError":
        """Give a place, and what was being done, to the findings that have none."""
        self.findings = [
            found._replace(at=at, message=prefix + found.message) if found.at is None else found
            for found in self.findings
        ]
        return self

    def join(self, other: "HclError") -> "HclError":
        self.findings += other.findings[: MAX_PROBLEMS - len(self.findings)]
        return self


def quote(text: str) -> str:
    """A user's text as it goes into a message: short, and with no control characters."""
    short = text if len(text) <= 60 else text[:57] + "..."
    return json.dumps(short, ensure_ascii=not short.isprintable())
