"""The `${...}` that are replaced when a task starts, and the names that its environment can have."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

T = TypeVar("T")

_REFERENCE = re.compile(r'\$\{(?:([\w.\-/]+)|env\["([^"]+)"\])\}')
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.]")


def interpolate(value: T, values: Mapping[str, str]) -> T:
    """Replace references in every text of a value, however deep. One that names nothing stays, for a shell to read."""
    result: Any = value
    if isinstance(value, str):
        if "${" in value:
            result = _REFERENCE.sub(lambda found: values.get(found[1] or found[2], found[0]), value)
    elif isinstance(value, list):
        result = [interpolate(item, values) for item in value]
    elif isinstance(value, dict):
        result = {interpolate(key, values): interpolate(item, values) for key, item in value.items()}
    elif isinstance(value, BaseModel):
        result = value.model_copy(update=interpolate(vars(value), values))
    return result  # type: ignore[no-any-return]


def variable_name(name: str) -> str:
    """The name with an underscore for each character that a task's variables do not have."""
    return name if name.isascii() and name.isidentifier() else _NOT_IN_A_NAME.sub("_", name)


def could_become(declared: str, name: str) -> bool:
    """Whether a runner could have made the name by filling in each `${...}`."""
    first, *rest = re.split(r"\$\{.*\}", declared)
    return name.startswith(first) and name.endswith(rest[-1]) if rest else name == first
