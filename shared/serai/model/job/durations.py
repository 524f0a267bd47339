"""Durations as job files write them: `90s`, `1h30m`, `1.5h`."""

import re
from fractions import Fraction
from functools import lru_cache

from serai.model.job.fields import HOUR, INT64, MILLISECOND, MINUTE, SECOND

_UNITS = {"ns": 1, "us": 1000, "\u00b5s": 1000, "\u03bcs": 1000, "ms": MILLISECOND, "s": SECOND, "m": MINUTE, "h": HOUR}
_PART = re.compile(rf"([0-9]{{1,30}}(?:\.[0-9]{{0,30}})?|\.[0-9]{{1,30}})({'|'.join(_UNITS)})")
_WHOLE = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern}){{1,30}})")


@lru_cache(maxsize=256)
def parse_duration(text: str) -> int:
    """The duration in nanoseconds. Raises ValueError."""
    if not _WHOLE.fullmatch(text):
        raise ValueError("not a duration")
    total = sum(int(Fraction(number) * _UNITS[unit]) for number, unit in _PART.findall(text))
    if total > INT64[1]:
        raise ValueError("longer than 292 years")
    return -total if text.startswith("-") else total


def format_duration(ns: int) -> str:
    """The shortest text that reads back as `ns`."""
    if ns < 0:
        return "-" + format_duration(-ns)
    text = ""
    for unit in ("h", "m", "s", "ms", "us", "ns"):
        count, ns = divmod(ns, _UNITS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"
