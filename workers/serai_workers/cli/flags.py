"""Commands and flags in Nomad's manner: one dash or two, and `-flag=false`."""

import functools
import os
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        switches = {name for p in self.params if isinstance(p, click.Option) and p.is_flag for name in p.opts}
        kept = []
        for argument in args:
            name, _, value = argument.partition("=")
            if name not in switches or not value:
                kept.append(argument)
            elif click.BOOL.convert(value, None, ctx):
                kept.append(name)
        try:
            return super().parse_args(ctx, list(kept))
        except click.NoSuchOption as error:
            # click takes an unknown `-word` for a run of one-letter flags, and would name only the first letter.
            known = [name for parameter in self.get_params(ctx) for name in parameter.opts]
            typed = (argument.partition("=")[0] for argument in kept if argument.startswith(error.option_name))
            name = next((each for each in typed if each not in known), error.option_name)
            raise click.NoSuchOption(name, possibilities=get_close_matches(name, known, n=1), ctx=ctx) from None


def command(function: Callable[..., int | None]) -> click.Command:
    """The function's docstring is the help, and what it returns the exit code."""
    return click.command(cls=Command)(function)


def option(name: str, parameter: str = "", **details: Any) -> Callable[[F], F]:
    return click.option(f"-{name}", f"--{name}", parameter or name.replace("-", "_"), **details)


def switch(name: str, description: str, parameter: str = "") -> Callable[[F], F]:
    return option(name, parameter, is_flag=True, help=description)


json_switch = switch("json", "Print the result as JSON.", "as_json")
verbose_switch = switch("verbose", "Show whole IDs and more detail.")


def namespace_or_default(namespace: str | None) -> str:
    return namespace or os.environ.get("SERAI_NAMESPACE") or os.environ.get("NOMAD_NAMESPACE") or "default"


def with_client(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the flags that find the cluster, and passes a Client as the first argument. It connects on first use."""

    @option("redis-url", metavar="URL", help="Where Redis is.  [env: SERAI_REDIS_URL]")
    @option("namespace", metavar="NAME", help="The namespace of jobs; * in lists.  [env: SERAI_NAMESPACE]")
    @functools.wraps(function)
    def connected(redis_url: str | None, namespace: str | None, **arguments: Any) -> int | None:
        from serai.client import Client

        with Client(redis_url, namespace=namespace_or_default(namespace)) as client:
            return function(client, **arguments)

    return connected
