"""Changes to try on a fleet before making them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from serai.model.node import Node
from serai.model.problem import NotFoundError, SeraiError
from serai.model.record import new_ids
from serai.preview.node_selection import NodeSelector, property_key
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.fleet.targets import with_property

MAX_ADDED_NODES = 10_000

_FIELDS = {
    "node.datacenter": "datacenter",
    "node.class": "node_class",
    "node.pool": "node_pool",
    "node.cpu_mhz": "cpu_mhz",
    "node.memory_mb": "memory_mb",
    "node.disk_mb": "disk_mb",
}
# A value may hold both signs, so a key that follows nodes chosen by KEY=VALUE needs its prefix.
_ON_NODES_WITH_VALUE = re.compile(r"([^:=]+=[^:=]*:(?:\$\{)?(?:meta|attr|node)\.[^:=]+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class WhatIf:
    """Changes to a fleet, each as typed on the command line. They apply in the order of these fields."""

    add: Sequence[str] = ()
    """NODE[:COUNT]: empty copies of a node, named NODE-new-1 and so on."""
    remove: Sequence[str] = ()
    """NODES: a name in which `*` matches anything, an ID, or KEY=VALUE."""
    set: Sequence[str] = ()
    """[NODES:]KEY=VALUE"""
    unset: Sequence[str] = ()
    """[NODES:]KEY"""

    def __bool__(self) -> bool:
        return bool(self.add or self.remove or self.set or self.unset)

    def apply(self, table: NodeTable) -> None:
        for entry in self.add:
            _add(table, entry)
        for pattern in self.remove:
            for node in _matching(table, pattern):
                table.remove(node.id)
        for entry in self.set:
            _assign(table, *_target_and_value(entry))
        for target in self.unset:
            _assign(table, target, None)

    def keys_set(self) -> list[str]:
        """The properties that `set` names."""
        return [property_key(_target_and_value(entry)[0].rpartition(":")[2]) for entry in self.set]


def _target_and_value(entry: str) -> tuple[str, str]:
    if found := _ON_NODES_WITH_VALUE.fullmatch(entry):
        return found[1], found[2]
    target, equals, value = entry.partition("=")
    if not equals:
        raise SeraiError(f'"{entry}" is not of the form KEY=VALUE or NODES:KEY=VALUE.')
    return target, value


def _matching(table: NodeTable, selector: str) -> list[Node]:
    return NodeSelector(table.nodes()).matching(selector)


def _add(table: NodeTable, entry: str) -> None:
    name, _, digits = entry.partition(":")
    digits = digits or "1"
    if not (digits.isdecimal() and len(digits) < 10 and 1 <= int(digits) <= MAX_ADDED_NODES):
        raise SeraiError(f'The count in "{entry}" must be a number from 1 to {MAX_ADDED_NODES}.')
    example = min(_matching(table, name), key=lambda node: node.name)
    first = 1 + sum(node.name.startswith(f"{example.name}-new-") for node in table.nodes())
    for number, node_id in enumerate(new_ids(int(digits)), first):
        table.upsert(
            example.changed(id=node_id, name=f"{example.name}-new-{number}", status="ready", eligible=True, drain=None)
        )


def _assign(table: NodeTable, target: str, value: str | None) -> None:
    pattern, _, key = target.rpartition(":")
    key = key.removeprefix("${").removesuffix("}")
    if not key:
        raise SeraiError(f'"{target}" names no key.')
    nodes = _matching(table, pattern or "*")
    changed = [_with(node, key, value) for node in nodes]
    if value is None and all(old.properties() == new.properties() for old, new in zip(nodes, changed, strict=True)):
        hint = NodeSelector(nodes).hint_for_key(property_key(key))
        raise NotFoundError(f'No such node has "{key}", so it cannot be unset{hint}')
    for node in changed:
        table.upsert(node)


def _with(node: Node, key: str, value: str | None) -> Node:
    if not key.startswith("node."):
        return with_property(node, property_key(key), value)
    if key not in _FIELDS or value is None:
        raise SeraiError(f'Of the keys under "node.", only these can be set, and none unset: {", ".join(_FIELDS)}.')
    try:
        return Node.model_validate(dict(node) | {_FIELDS[key]: value})
    except ValidationError as error:
        raise SeraiError(f'{key} cannot be "{value}": {error.errors()[0]["msg"].lower()}.') from None
