"""The flags that make a job wait for others or limit its time. They become its meta."""

import functools
from collections.abc import Callable
from typing import Any

import click

from serai.client.command_job import time_limit_meta
from serai.client.dependencies import dependency_meta
from serai.model import job_meta
from serai_workers.cli.flags import option


def _seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    """Reads a positive duration such as `90s` or `1h30m`. A bare number counts seconds."""
    if text is None:
        return None
    if seconds := job_meta.parse_time_limit(f"{text}s" if text.replace(".", "").isdigit() else text):
        return seconds
    raise click.BadParameter("write it like 90s or 1h30m.")


_duration_option = functools.partial(option, metavar="DURATION", callback=_seconds)
timeout_option = _duration_option("timeout", "timeout_s", help="Stop waiting after this long, and exit with 124.")


def batch_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `-after`, `-after-failure` and `-time-limit`, and passes their meta keys as `batch_meta`."""

    @option("after", multiple=True, metavar="JOB", help="Start only once this job has ended. Repeat it, or use commas.")
    @option(
        "after-failure",
        type=click.Choice(job_meta.AFTER_FAILURE_CHOICES),
        help="What to do if one of those fails. Default: cancel.",
    )
    @_duration_option("time-limit", help="Stop a task, as failed, once it has run this long.")
    @functools.wraps(function)
    def with_meta(
        *positional: Any, after: tuple[str, ...], after_failure: Any, time_limit: float | None, **arguments: Any
    ) -> Any:
        meta = dependency_meta(after, after_failure, "") | time_limit_meta(time_limit)
        return function(*positional, batch_meta=meta, **arguments)

    return with_meta
