"""The flags that say how to drain, for a real drain and for a rehearsed one."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from serai.model.job.durations import parse_duration
from serai.model.rehearsal import DEFAULT_DRAIN_DEADLINE_S
from serai_workers.cli.display import output
from serai_workers.cli.flags import option, switch


class DrainFlags(NamedTuple):
    deadline_s: float | None
    ignore_system: bool
    given: bool
    """Whether any of the flags was."""


def drain_flags(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the flags, and passes them as `how`."""

    @option("deadline", metavar="DURATION", help="When to stop whatever has not moved, such as 10m.  [default: 1h]")
    @switch("no-deadline", "Wait for every allocation, however long it takes.")
    @switch("force", "Stop every allocation at once.")
    @switch("ignore-system", "Leave the allocations of system jobs running.")
    @functools.wraps(function)
    def collected(deadline: str | None, no_deadline: bool, force: bool, ignore_system: bool, **rest: Any) -> int | None:
        given = bool(deadline or no_deadline or force or ignore_system)
        return function(how=DrainFlags(_deadline_s(deadline, no_deadline, force), ignore_system, given), **rest)

    return collected


def _deadline_s(deadline: str | None, no_deadline: bool, force: bool) -> float | None:
    if (deadline is not None) + no_deadline + force > 1:
        raise click.UsageError("Give only one of -deadline, -no-deadline and -force.")
    if deadline is None:
        return None if no_deadline else 0 if force else DEFAULT_DRAIN_DEADLINE_S
    try:
        seconds = parse_duration(deadline) / 1e9
    except ValueError:
        seconds = 0
    if seconds <= 0:
        raise click.UsageError(
            f'-deadline takes a positive duration such as 90s or 1h, not "{output.clean(deadline)}".'
        )
    return seconds
