"""Commands that serai suggests, written so that they work as pasted into a shell."""

import shlex
from collections.abc import Iterable


def command_line(name: str, *arguments: object, namespace: str | None = None, flags: Iterable[str] = ()) -> str:
    """Such as `serai job revert -namespace=shop 'my job' 3`. `name` is the command's own words, without `serai`."""
    words = [str(argument) for argument in arguments]
    scope = [] if namespace in (None, "", "default") else [f"-namespace={namespace}"]
    end_of_flags = ["--"] if any(word.startswith("-") for word in words) else []
    return shlex.join(["serai", *name.split(), *scope, *flags, *end_of_flags, *words])
