"""Loads the Lua scripts, each behind a prelude that gives it the names that Python defines."""

import hashlib
import inspect
import re
from functools import cache
from importlib.resources import files

from serai.events.catalogue import EventType, NodeChanged, ReleaseJob
from serai.events.node_changes import CAPACITY
from serai.model import cluster_data
from serai.store.redis import keys


@cache
def load(name: str) -> tuple[str, str]:
    """Returns the SHA-1 and the text of `lua/<name>.lua`, in which `keys.X` means what it does in Python."""
    body = re.sub(r"(?m)^-- include (\w+)$", lambda line: _source(line[1]), _source(name))
    used = {key: getattr(keys, key) for key in sorted(set(re.findall(r"\bkeys\.(\w+)", body)))}
    node_changed = {"queue": NodeChanged.queue, "item": lambda node_id: NodeChanged(node_id=node_id).item}
    prelude = {
        "keys": used,
        "NodeChanged": node_changed,
        "ReleaseJob": {"queue": ReleaseJob.queue, "item": lambda job: ReleaseJob(job=job).item},
        "CAPACITY": CAPACITY,
        "SERVICE_DEREGISTERED": EventType.SERVICE_DEREGISTERED,
        "topics": {"of": cluster_data.topic},
    }
    # The prelude shares the first line, so that the line numbers in Redis's errors are those of the file.
    text = f"local {', '.join(prelude)} = {', '.join(map(_lua, prelude.values()))}; {body}"
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest(), text


def _source(name: str) -> str:
    return (files("serai.store") / "lua" / f"{name}.lua").read_text(encoding="utf-8")


def _lua(value: object) -> str:
    """The Lua source of a text, a dictionary, or a function that only joins its arguments into a text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_lua(each)}" for name, each in value.items()) + "}"
    if callable(value):
        names = inspect.signature(value).parameters
        result = _lua(value(*(f"' .. {name} .. '" for name in names)))
        return f"function({', '.join(names)}) return {result} end"
    return f"'{value}'"
