"""Nomad's other names for serai's commands, and its commands that serai lacks."""

from serai.model import unserved
from serai.model.problem import SeraiError

ALIASES = {
    **{name: f"job {name}" for name in ("action", "init", "inspect", "plan", "start", "stop", "validate")},
    **{name: f"alloc {name}" for name in ("checks", "exec", "fs", "logs")},
    "namespace inspect": "namespace status -json",
    # `serai server` is itself a command, so it can have none below it.
    "server members": "operator members",
}


def translated(arguments: list[str]) -> list[str]:
    """The command line in serai's own words. Raises SeraiError if it asks for a feature that serai lacks."""
    if feature := unserved.of_command(" ".join(arguments)):
        raise SeraiError(feature.describe())
    for alias, own in ALIASES.items():
        if arguments[: len(words := alias.split())] == words:
            return [*own.split(), *arguments[len(words) :]]
    return arguments
