"""Commands and flags in Nomad's manner: one dash or two, and `-flag=false`."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

if TYPE_CHECKING:
    from serai.client import Client

F = TypeVar("F", bound=Callable[..., Any])

# Flags that most of Nomad's commands take, each with the reason why serai does not carry it out.
_REFUSED_EVERYWHERE = {
    **dict.fromkeys(("client-cert", "client-key"), "the API knows its callers by their tokens, so use -token"),
    **dict.fromkeys(
        ("ca-path", "tls-skip-verify"), "it always checks the API's certificate, so give its CA with -ca-cert"
    ),
    "tls-server-name": "the certificate must list the name in -address, which `serai tls init` can add",
    "region": "a cluster is one region, so choose the cluster with -address",
    "t": "it renders no Go templates, so use -json with a tool such as jq",
    "ui": "it opens no browser; `serai worker api` serves the dashboard",
}
_COLOUR_FLAGS = {"no-color": False, "force-color": True}


class Toggle(click.Option):
    """A switch that is on unless it is written `-name=false`."""


class Command(click.Command):
    """A command that parses flags as Nomad does. click alone takes an unknown `-word` for several one-letter flags."""

    refused: Mapping[str, str] = {}
    """Further flags of Nomad's that are not carried out, each with the reason."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {name: p for p in self.get_params(ctx) if isinstance(p, click.Option) for name in p.opts}
        kept, rest = [], iter(args)
        for argument in rest:
            is_flag = argument.startswith("-") and argument != "-"
            if argument == "--" or not (is_flag or ctx.allow_interspersed_args):
                kept += [argument, *rest]
            elif is_flag:
                kept += self._normalize_flag(ctx, options, argument, rest)
            else:
                kept.append(argument)
        return super().parse_args(ctx, kept)

    def _normalize_flag(
        self, ctx: click.Context, options: Mapping[str, click.Option], argument: str, rest: Iterator[str]
    ) -> list[str]:
        """The flag as click is to read it, with its value if that is the next argument."""
        name, equals, value = argument.partition("=")
        if (option := options.get(name)) is None:
            if ctx.resilient_parsing or _is_combined_short_flags(argument, options):
                return [argument]
            self._handle_undeclared_flag(ctx, name, value, list(options))
            return []
        if option.is_flag and value:
            return [name] if _is_on(ctx, name, value) else []
        if isinstance(option, Toggle) and not equals:
            return [name, "true"]
        if equals and len(name) == 2 and not option.is_flag:
            return [name, value]  # click would take the sign for a part of a one-letter flag's value.
        takes_next = not (equals or option.is_flag or option.flag_value == "true")
        return [argument, *islice(rest, takes_next)]

    def _handle_undeclared_flag(self, ctx: click.Context, name: str, value: str, known: list[str]) -> None:
        word = name.removeprefix("-").removeprefix("-")
        if word in _COLOUR_FLAGS:
            if not value or _is_on(ctx, name, value):
                ctx.color = _COLOUR_FLAGS[word]
                os.environ["FORCE_COLOR" if ctx.color else "NO_COLOR"] = "1"
        elif reason := self.refused.get(word) or _REFUSED_EVERYWHERE.get(word):
            if value != "false":
                raise click.UsageError(f"serai does not carry out Nomad's {name}: {reason}.", ctx)
        else:
            raise click.NoSuchOption(name, possibilities=get_close_matches(name[:100], known, n=1), ctx=ctx)


def _is_on(ctx: click.Context, name: str, value: str) -> bool:
    try:
        return bool(click.BOOL.convert(value, None, ctx))
    except click.BadParameter:
        raise click.UsageError(f"{name} takes true or false.", ctx) from None


def _is_combined_short_flags(argument: str, options: Mapping[str, click.Option]) -> bool:
    """Whether it is one-letter flags written together, the last perhaps with a number: `-fn20`."""
    for position, letter in enumerate(argument[1:], 2):
        if (option := options.get(f"-{letter}")) is None:
            return False
        if not option.is_flag:
            return position == len(argument) or argument[position:].isdecimal()
    return True


def command(function: Callable[..., int | None]) -> click.Command:
    """Makes a command of the function. Its docstring is the help, and its result the exit code."""
    return click.command(cls=Command)(function)


def refuse_flags(reasons: Mapping[str, str]) -> Callable[[click.Command], click.Command]:
    """A decorator, above `command`, that refuses flags of Nomad's same command, each with its reason."""

    def mark(decorated: click.Command) -> click.Command:
        assert isinstance(decorated, Command)
        decorated.refused = reasons
        return decorated

    return mark


def option(name: str, parameter: str = "", **details: Any) -> Callable[[F], F]:
    return click.option(f"-{name}", f"--{name}", parameter or name.replace("-", "_"), **details)


def switch(name: str, description: str, parameter: str = "") -> Callable[[F], F]:
    return option(name, parameter, is_flag=True, help=description)


def toggle(name: str, description: str, parameter: str = "") -> Callable[[F], F]:
    return option(name, parameter, cls=Toggle, type=bool, default=True, metavar="BOOL", help=description)


def ignored_switch(name: str, why: str) -> Callable[[F], F]:
    """A switch of Nomad's that is accepted and ignored, because it has nothing to act on here."""
    return option(name, is_flag=True, expose_value=False, help=f"Accepted for Nomad's scripts; {why}.")


def ignored_option(name: str, metavar: str, why: str) -> Callable[[F], F]:
    """The same for a flag that takes a value."""
    return option(name, expose_value=False, metavar=metavar, help=f"Accepted for Nomad's scripts; {why}.")


json_switch = switch("json", "Print the result as JSON.", "as_json")
verbose_switch = switch("verbose", "Show whole IDs and more detail.")


def namespace_or_default(namespace: str | None) -> str:
    return namespace or os.environ.get("SERAI_NAMESPACE") or os.environ.get("NOMAD_NAMESPACE") or "default"


class ClusterFlags(NamedTuple):
    """The flags that find the cluster. What is left out comes from the environment."""

    address: str | None = None
    redis_url: str | None = None
    token: str | None = None
    ca_cert: str | None = None

    def or_local_server(self) -> "ClusterFlags":
        """Where nothing names a cluster, with the address, token and CA of a `serai server` on this machine."""
        from serai_workers.cli.local_server import running_server

        local = {} if self.address or self.redis_url else running_server()
        token, ca_cert = self.token or local.get("SERAI_TOKEN"), self.ca_cert or local.get("SERAI_CACERT")
        return ClusterFlags(local.get("SERAI_ADDR"), None, token, ca_cert) if local else self

    def client(self, namespace: str = "default") -> "Client":
        from serai.client import Client
        from serai.client.connecting import is_http

        if self.address and self.redis_url:
            raise click.UsageError("Give -address or -redis-url, and not both.")
        if self.address and not is_http(self.address):
            raise click.UsageError("Write -address like https://serai.example:4646.")
        return Client(self.address or self.redis_url, namespace=namespace, token=self.token, ca_cert=self.ca_cert)


def cluster_flags(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the flags that find the cluster, and passes them as the first argument."""

    @option("address", metavar="URL", help="Where the API is.  [env: SERAI_ADDR]")
    @option("token", metavar="SECRET", help="The token for the API.  [env: SERAI_TOKEN]")
    @option("ca-cert", metavar="FILE", help="The CA that signed the API's certificate.  [env: SERAI_CACERT]")
    @option("redis-url", metavar="URL", help="Where Redis is, to use it in place of the API.  [env: SERAI_REDIS_URL]")
    @functools.wraps(function)
    def collected(**arguments: Any) -> int | None:
        return function(ClusterFlags(*map(arguments.pop, ClusterFlags._fields)).or_local_server(), **arguments)

    return collected


def with_client(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the flags that find the cluster, and passes a Client as the first argument. It connects on first use."""

    @cluster_flags
    @option("namespace", metavar="NAME", help="The namespace of jobs; * in lists.  [env: SERAI_NAMESPACE]")
    @functools.wraps(function)
    def connected(flags: ClusterFlags, namespace: str | None, **arguments: Any) -> int | None:
        with flags.client(namespace_or_default(namespace)) as client:
            return function(client, **arguments)

    return connected
