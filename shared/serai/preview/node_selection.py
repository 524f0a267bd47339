"""Finds the nodes that a name, an ID or an attribute stands for."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from heapq import nsmallest
from itertools import pairwise

from serai.model.misspelling import suggest
from serai.model.node import Node
from serai.model.problem import NotFoundError, SeraiError
from serai.model.wording import listed
from serai.scheduling.fleet.targets import reader

_START_OF_ID = re.compile(r"[0-9a-f]{4}[0-9a-f-]*")
_MOST_COMPARED = 100
_MOST_LISTED = 5


def property_key(written: str) -> str:
    """The name in `Node.properties` of a key as people write it: `${meta.rack}`, or `kernel.name` for an attribute."""
    key = written.strip().removeprefix("${").removesuffix("}")
    return key if key.startswith(("node.", "meta.", "attr.")) else f"attr.{key}"


class NodeSelector:
    """Selects among some nodes. What matches none is an error, with the likely spelling."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes

    def matching(self, selector: str) -> list[Node]:
        """By an ID or its start, by a name, or by KEY=VALUE. In a name or a value, `*` matches anything."""
        # A machine chooses its own name, and must not be taken for the node with that ID.
        if found := self._by_id.get(selector):
            return [found]
        if named := self._by_name.get(selector):
            return named
        key, equals, value = selector.partition("=")
        return self._with_value(key, value.strip()) if equals else self._named_like(selector)

    def by_value(self, written_key: str) -> dict[str, list[Node]]:
        """The nodes that have the key, by their value for it."""
        key, found = property_key(written_key), defaultdict(list)
        read = reader(f"${{{key}}}")
        for node in self._nodes:
            if (value := read(node)) is not None:
                found[value].append(node)
        if not found:
            raise NotFoundError(f'No node has "{written_key}"{self.hint_for_key(key)}')
        return found

    def hint_for_key(self, key: str) -> str:
        """The end of a sentence about a key that no node has."""
        known = set[str]().union(*(node.properties() for node in self._nodes))
        name = key.partition(".")[2]
        # The right name under the wrong prefix is the commonest slip, and is far from it in letters.
        if same_name := sorted(each for each in known if each.endswith(f".{name}")):
            return f'; did you mean "{min(same_name, key=len)}"?'
        return _hint(key, known) or "."

    def _with_value(self, key: str, pattern: str) -> list[Node]:
        nodes = self.by_value(key)
        values = [pattern] if pattern in nodes else [each for each in nodes if fnmatchcase(each, pattern)]
        if not values:
            known = listed([f'"{each}"' for each in sorted(nodes)], _MOST_LISTED)
            hint = _hint(pattern, nodes) or "."
            raise NotFoundError(f'No node matches "{key}={pattern}"{hint} The nodes have {known}.')
        return [node for value in values for node in nodes[value]]

    def _named_like(self, pattern: str) -> list[Node]:
        if found := [node for node in self._nodes if fnmatchcase(node.name, pattern)]:
            return found
        if _START_OF_ID.fullmatch(pattern) and (found := [each for each in self._nodes if each.id.startswith(pattern)]):
            if len(found) > 1:
                raise SeraiError(f'{len(found)} nodes have an ID that starts with "{pattern}": give more of it.')
            return found
        raise NotFoundError(f'No node matches "{pattern}"{_hint(pattern, self._by_name) or "."}')

    @cached_property
    def _by_id(self) -> dict[str, Node]:
        return {node.id: node for node in self._nodes}

    @cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self._nodes:
            found[node.name].append(node)
        return dict(found)


def _hint(written: str, known: Collection[str]) -> str:
    hint = suggest(written, _most_alike(written.lower(), known))
    return hint and f"; {hint}"


def _most_alike(written: str, known: Iterable[str]) -> list[str]:
    """Those that share the most pairs of letters with it, since `suggest` reads only its first candidates."""
    pairs = set(pairwise(written))

    def distance(name: str) -> tuple[int, str]:
        return len(pairs.symmetric_difference(pairwise(name.lower()))), name

    return nsmallest(_MOST_COMPARED, known, key=distance)
