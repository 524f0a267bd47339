"""What tasks asked for, beside what they use."""

from collections.abc import Callable, Sequence

from serai.model import figures
from serai.model.usage import TaskUsage
from serai_workers.cli.display import output


def show_usage(tasks: Sequence[TaskUsage], *, of_job: bool) -> None:
    """Prints nothing while no task has been measured."""
    if all(each.peak_memory_bytes is None for each in tasks):
        return
    any_killed = any(each.oom_kills for each in tasks)
    rows = [
        {
            **({"Task Group": each.group} if of_job else {}),
            "Task": each.task,
            "CPU Asked": figures.hertz(each.requested_cpu_mhz),
            "CPU Now": _used(each.cpu_mhz, figures.hertz),
            "CPU Peak": _used(each.peak_cpu_mhz, figures.hertz, each.requested_cpu_mhz),
            "Memory Asked": _memory_asked(each),
            "Memory Now": _used(each.memory_bytes, figures.size),
            "Memory Peak": _used(each.peak_memory_bytes, figures.size, each.requested_memory_mb << 20),
            **({"Killed for Memory": each.oom_kills} if any_killed else {}),
        }
        for each in tasks
    ]
    output.heading("Resource Usage" + " (the highest of any copy)" * any(each.copies > 1 for each in tasks))
    output.table(list(rows[0]), (list(row.values()) for row in rows))


def _memory_asked(usage: TaskUsage) -> str:
    asked, limit_mb = figures.size_mb(usage.requested_memory_mb), usage.memory_limit_mb
    if limit_mb == usage.requested_memory_mb:
        return asked
    return f"{asked} (no limit)" if limit_mb is None else f"{asked} (max {figures.size_mb(limit_mb)})"


def _used(amount: int | None, text_of: Callable[[float], str], asked: int = 0) -> str:
    if amount is None:
        return "-"
    return f"{text_of(amount)} ({figures.percent(amount, asked)})" if asked else text_of(amount)
