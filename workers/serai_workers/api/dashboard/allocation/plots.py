"""A task's history as the page plots it."""

from collections.abc import Callable, Sequence

from serai.model import figures
from serai.model.usage import TaskUsage, UsagePoint
from serai_workers.api.dashboard.replies import Json, figure


def plots_of(points: Sequence[UsagePoint], usage: TaskUsage | None) -> Json:
    """Each axis reaches above all that was used and asked for, so that the two can be compared."""
    cpu_mhz = usage.requested_cpu_mhz if usage else 0
    memory_mb = max(usage.requested_memory_mb, usage.memory_limit_mb or 0) if usage else 0
    return {
        "times": [each.time for each in points],
        "cpu": _plot([each.cpu_mhz for each in points], cpu_mhz, figures.hertz),
        "memory": _plot([each.memory_bytes for each in points], memory_mb << 20, figures.size),
    }


def _plot(values: Sequence[int], asked: int, text: Callable[[float], str]) -> Json:
    highest = max(1, asked, *values)
    return {"points": [figure(value, text) for value in values], "highest": figure(highest, text)}
