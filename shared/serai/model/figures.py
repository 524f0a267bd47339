"""Figures as text. The command line, explanations and the dashboard all print them through this module."""

from collections.abc import Sequence
from typing import NamedTuple

_SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_MAX_PLAIN_MHZ = 1_000_000


def size(size_bytes: float) -> str:
    """A size in its largest unit, as Nomad prints it: 0 B, 256 MiB, 3.9 GiB."""
    power = min(max(int(abs(size_bytes)).bit_length() - 1, 0) // 10, len(_SIZE_UNITS) - 1)
    scaled = size_bytes / 1024**power
    return f"{scaled:.{1 if power and abs(scaled) < 10 else 0}f} {_SIZE_UNITS[power]}"


def size_mb(mb: float) -> str:
    return size(mb * 2**20)


def hertz(mhz: float) -> str:
    """In MHz, as jobs ask for it. Only the sum of a fleet is large enough for GHz."""
    return f"{mhz:.0f} MHz" if mhz < _MAX_PLAIN_MHZ else f"{mhz / 1000:,.0f} GHz"


def whole_percent(part: float, whole: float) -> int:
    """The nearest percentage, except that only nothing is 0 and only all of it is 100."""
    if part <= 0 or whole <= 0:
        return 0
    nearest = int((200 * part + whole) // (2 * whole))
    return max(1, min(nearest, 99)) if part < whole else nearest


def percent(part: float, whole: float) -> str:
    return f"{whole_percent(part, whole)}%"


def duration(seconds: float) -> str:
    """The duration in its two largest units: 7s, 3m5s, 2d4h."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d{hours}h" if days else f"{hours}h{minutes}m"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def rate(per_s: float) -> str:
    """Per second, or per minute or hour where that would be less than one: 250/s, 1.5/min."""
    if 0 < per_s < 1:
        scaled, unit = (per_s * 60, "min") if per_s * 60 >= 1 else (per_s * 3600, "h")
    else:
        scaled, unit = per_s, "s"
    return f"{scaled:,.{1 if 0 < scaled < 10 else 0}f}/{unit}"


class Share(NamedTuple):
    """How much of one resource is allocated."""

    value: float
    """From 0 to 1, and not rounded."""
    text: str
    """As a percentage."""
    amounts: str
    """Such as `1120/4000 MHz`."""


def allocated(used: Sequence[int], usable: Sequence[int]) -> list[Share]:
    """The shares of CPU, memory and disk. Both arguments start with MHz of CPU, MB of memory and MB of disk."""
    cpu_used, cpu = hertz(used[0]), hertz(usable[0])
    amounts = [f"{cpu_used.removesuffix(cpu[-4:])}/{cpu}"]
    amounts += [f"{size_mb(used[each])}/{size_mb(usable[each])}" for each in (1, 2)]
    return [
        Share(part / whole if whole > 0 else 0, percent(part, whole), text)
        for part, whole, text in zip(used[:3], usable[:3], amounts, strict=True)
    ]
