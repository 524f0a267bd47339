"""Nomad's cron dialect.

Five fields are minute, hour, day of month, month and day of week. A sixth is the year, and with seven the first is
the second. Days also take `L`, `LW`, `15W`, `5L` and `5#3`. When both day fields are restricted, either may match.
"""

import re
from calendar import monthrange
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from serai.model.job.launch import Periodic

_ANY = ("*", "?")
_LEAP_YEAR = 2000
_SECOND = timedelta(seconds=1)
_ALIASES = {
    "@yearly": "0 0 0 1 1 * *",
    "@annually": "0 0 0 1 1 * *",
    "@monthly": "0 0 0 1 * * *",
    "@weekly": "0 0 0 * * 0 *",
    "@daily": "0 0 0 * * * *",
    "@hourly": "0 0 * * * * *",
}
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "sunday monday tuesday wednesday thursday friday saturday"
_RANGE = re.compile(r"(?:[*?]|(\w+)(?:-(\w+))?)(?:/([0-9]{1,4}))?")


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    words: str = ""

    def number(self, text: str) -> int:
        for number, word in enumerate(self.words.split(), self.low):
            if text in (word, word[:3]):
                return number
        if self.words == _DAYS and text in ("7", "07"):
            return 7
        if re.fullmatch(r"[0-9]{1,2}|[0-9]{4}", text) and self.low <= int(text) <= self.high:
            return int(text)
        raise ValueError(f'"{text}" is not a {self.name} ({self.low} to {self.high})')

    def expand(self, entry: str) -> list[int]:
        match = _RANGE.fullmatch(entry)
        if not match:
            raise ValueError(f'"{entry}" is not a {self.name}, a range or a step')
        first, last, step = match.groups()
        if step and not 1 <= int(step) <= self.high:
            raise ValueError(f'the step in "{entry}" must be from 1 to {self.high}')
        start = self.number(first) if first else self.low
        end = self.number(last) if last else start if first and not step else self.high
        numbers = range(start, end + 1) if start <= end else [*range(start, self.high + 1), *range(self.low, end + 1)]
        return list(numbers)[:: int(step or 1)] or [start]

    def listed(self, text: str) -> str:
        return ",".join(map(str, sorted({number for entry in text.split(",") for number in self.expand(entry)})))


_DAY = _Field("day of the month", 1, 31)
_WEEKDAY = _Field("day of the week", 0, 6, _DAYS)


@lru_cache(maxsize=1024)
def translate(expression: str) -> tuple[str, ...]:
    """Expressions in croniter's dialect, with one day rule each, whose union this is. Raises ValueError."""
    fields = _ALIASES.get(expression.strip(), expression).lower().split()[:7]
    fields = [",".join(filter(None, field.split(","))) for field in fields]
    if len(fields) < 5:
        raise ValueError("it needs five fields: minute, hour, day of the month, month and day of the week")
    second, minute, hour, day, month, weekday, year = fields if len(fields) == 7 else ["0", *fields, "*"][:7]
    time = " ".join(
        _Field(name, 0, high).listed(text)
        for name, high, text in (("second", 59, second), ("minute", 59, minute), ("hour", 23, hour))
    )
    months = _Field("month", 1, 12, _MONTHS).listed(month)
    years = "*" if year in _ANY else _Field("year", 1970, 2099).listed(year)
    dates = {f"{rule} *" for entry in day.split(",") if entry not in _ANY for rule in _day(entry, months)}
    dates |= {f"* {months} {_weekday(entry)}" for entry in weekday.split(",") if entry not in _ANY}
    if set(day.split(",") + weekday.split(",")) <= set(_ANY):
        dates = {f"* {months} *"}
    return tuple(f"{time} {date} {years}" for date in sorted(dates))


def _day(entry: str, months: str) -> Iterator[str]:
    """The day and month fields for one entry, unless none of the months has that day."""
    if entry in ("l", "lw"):
        # In a month that has no such day, croniter's nearest weekday is the last one.
        yield f"{'l' if entry == 'l' else '31w'} {months}"
        return
    nearest = entry.endswith("w")
    first = _DAY.number(entry[:-1]) if nearest else min(_DAY.expand(entry))
    if long_enough := [month for month in months.split(",") if first <= monthrange(_LEAP_YEAR, int(month))[1]]:
        yield f"{f'{first}w' if nearest else _DAY.listed(entry)} {','.join(long_enough)}"


def _weekday(entry: str) -> str:
    if match := re.fullmatch(r"(\w+)#([1-5])", entry):
        return f"{_WEEKDAY.number(match[1]) % 7}#{match[2]}"
    if entry.endswith("l"):
        return f"l{_WEEKDAY.number(entry[:-1]) % 7}"
    return ",".join(str(number % 7) for number in _WEEKDAY.expand(entry))


def next_launch(periodic: Periodic, after: datetime) -> datetime | None:
    """The first launch later than `after`, in UTC; None when there is none. `enabled` is not consulted.

    A time that daylight saving skips does not launch, and one that it repeats launches twice.
    """
    zone = time_zone(periodic.time_zone)
    start = after.astimezone(UTC).replace(microsecond=0)
    times = (_next(part, start, zone) for expression in periodic.expressions for part in translate(expression))
    return min(filter(None, times), default=None)


def time_zone(name: str) -> ZoneInfo:
    """Raises ValueError. `Local` is UTC, so that workers on different machines agree."""
    try:
        return ZoneInfo("UTC" if name in ("", "Local") else name)
    except (KeyError, ValueError, OSError, TypeError, RecursionError):
        raise ValueError(f'unknown time zone "{name}"') from None


def _next(expression: str, after: datetime, zone: ZoneInfo) -> datetime | None:
    from croniter import CroniterBadDateError, croniter

    def offset(moment: datetime) -> timedelta:
        return moment.astimezone(zone).utcoffset() or timedelta()

    while True:
        shift = offset(after + _SECOND)
        try:
            wall: datetime = croniter(
                expression, after + shift, second_at_beginning=True, max_years_between_matches=130
            ).get_next(datetime)
        except CroniterBadDateError:
            return None
        found = wall - shift
        if offset(found) == shift:
            return found
        # The clocks change first: go on from the last second before they do.
        after += _SECOND
        while found - after > _SECOND:
            middle = after + (found - after) // _SECOND // 2 * _SECOND
            after, found = (middle, found) if offset(middle) == shift else (after, middle)
