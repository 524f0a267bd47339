"""Commands that serai suggests, written so that they work as pasted into a shell."""

import shlex
from collections.abc import Iterable
from contextvars import ContextVar

FOR_ANY_SHELL = ContextVar("for_any_shell", default=False)
"""Set it where the reader's shell is unknown, and may have SERAI_NAMESPACE set. Then `default` is named too."""


def command_line(name: str, *arguments: object, namespace: str | None = None, flags: Iterable[str] = ()) -> str:
    """Such as `serai job revert -namespace=shop 'my job' 3`. `name` is the command's own words, without `serai`."""
    words = [str(argument) for argument in arguments]
    implied = not namespace or (namespace == "default" and not FOR_ANY_SHELL.get())
    scope = [] if implied else [f"-namespace={namespace}"]
    end_of_flags = ["--"] if any(word.startswith("-") for word in words) else []
    return shlex.join(["serai", *name.split(), *scope, *flags, *end_of_flags, *words])
