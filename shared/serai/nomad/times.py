"""Nomad's two ways to write a time."""

from datetime import datetime


def seconds(value: int | str | None) -> float | None:
    """Seconds since the epoch, from nanoseconds or RFC 3339. None for no time, which Nomad writes as 0 or year 1."""
    if not value:
        return None
    if isinstance(value, str):
        return None if value.startswith("0001-") else datetime.fromisoformat(value).timestamp()
    return value / 1e9
