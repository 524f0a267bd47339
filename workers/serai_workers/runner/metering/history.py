"""A task's past use, for plots. It has a fixed size however long the task runs."""

from array import array
from statistics import fmean

from serai.model.usage import UsagePoint

RECENT_POINTS, OLDER_POINTS, POINTS_PER_OLDER = 360, 288, 60
"""With a point each 5 s: the last 25 to 30 minutes in full, and a day before that in steps of 5 minutes."""
_WIDTH = len(UsagePoint._fields)


class History:
    def __init__(self) -> None:
        # As objects, the points would take six times the memory.
        self._recent, self._older = array("d"), array("d")

    def add(self, point: UsagePoint) -> None:
        self._recent.extend(point)
        if len(self._recent) > RECENT_POINTS * _WIDTH:
            oldest = self._recent[: POINTS_PER_OLDER * _WIDTH]
            del self._recent[: len(oldest)]
            self._older.extend((oldest[-_WIDTH], fmean(oldest[1::_WIDTH]), max(oldest[2::_WIDTH])))
            del self._older[: -OLDER_POINTS * _WIDTH]

    def points(self) -> list[UsagePoint]:
        flat = self._older + self._recent
        columns = flat[::_WIDTH], flat[1::_WIDTH], flat[2::_WIDTH]
        return [UsagePoint(round(at, 1), round(cpu), int(memory)) for at, cpu, memory in zip(*columns, strict=True)]
