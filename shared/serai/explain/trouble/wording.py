"""Allocations, values and differences in words."""

import re
from collections.abc import Iterable

from serai.model.allocation import Allocation
from serai.model.chain import Difference
from serai.model.figures import duration
from serai.model.wording import counted, listed

MAX_VALUE_LENGTH = 80

_TITLE_CASE = re.compile(r"(?!The )\w+ [A-Z][a-z]")


def named(allocation: Allocation) -> str:
    return f"{allocation.id[:8]} on {allocation.node}"


def on_nodes(allocations: Iterable[Allocation]) -> str:
    return f"on {listed(sorted({each.node for each in allocations}))}"


def value_text(value: str | None) -> str:
    if value is None:
        return "not set"
    return f'"{value[:MAX_VALUE_LENGTH]}{"..." * (len(value) > MAX_VALUE_LENGTH)}"'


def in_sentence(text: str) -> str:
    """The text with a small first letter, unless it starts with a name such as HTTP or Consul."""
    is_plain = (text[1:2].islower() or text[1:2] == " ") and not _TITLE_CASE.match(text)
    return text[0].lower() + text[1:] if is_plain and not text.startswith(("Consul", "Vault", "Docker")) else text


def lapse(seconds: float) -> str:
    return duration(seconds) if seconds >= 1 else "less than a second"


def difference_text(difference: Difference) -> str:
    failing, healthy = (listed([*map(value_text, values)]) for values in (difference.failing, difference.healthy))
    exceptions = f", with {counted(difference.exceptions, 'exception')}" * bool(difference.exceptions)
    return (
        f"{difference.attribute} is {failing} where it fails ({counted(difference.failing_nodes, 'node')}), "
        f"and {healthy} where it is healthy ({counted(difference.healthy_nodes, 'node')}){exceptions}"
    )
