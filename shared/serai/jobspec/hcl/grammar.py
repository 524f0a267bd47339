"""The one place that calls tree-sitter."""

from __future__ import annotations

import re
import time
from bisect import bisect_right
from collections.abc import Callable
from functools import cache

import tree_sitter
import tree_sitter_hcl

_CHUNK_BYTES = 4096
_HEAD_START_S = 0.05
# About twice what dense, valid text takes.
_PACE_S_PER_BYTE = 2e-6
_BLANKS = re.compile(rb"[ \t\n]{2,}+")


class _Squeezed:
    """Text with each run of blanks cut to one, since the grammar takes quadratic time over a run."""

    def __init__(self, mask: bytes) -> None:
        self.text = _BLANKS.sub(b" ", mask)
        self.cuts: list[int] = []
        self.removed = [0]
        for run in _BLANKS.finditer(mask):
            start, end = run.span()
            self.cuts.append(start + 1 - self.removed[-1])
            self.removed.append(self.removed[-1] + end - start - 1)

    def original(self, offset: int) -> int:
        return offset + self.removed[bisect_right(self.cuts, offset)]


class Node:
    """A node of the grammar's tree, with the offsets of the text before it was squeezed."""

    __slots__ = ("_node", "_squeezed", "type")

    def __init__(self, node: tree_sitter.Node, squeezed: _Squeezed) -> None:
        self._node = node
        self._squeezed = squeezed
        self.type = node.type

    @property
    def start_byte(self) -> int:
        return self._squeezed.original(self._node.start_byte)

    @property
    def end_byte(self) -> int:
        return self._squeezed.original(self._node.end_byte)

    @property
    def child_count(self) -> int:
        return self._node.child_count

    @property
    def children(self) -> list[Node]:
        return [Node(child, self._squeezed) for child in self._node.children]


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_hcl.language())


def parse_mask(mask: bytes | bytearray) -> Node | None:
    """The syntax tree, or None soon after the first error: recovering from errors can take quadratic time.

    The parser's own flag misses the errors that it recovers from at once. Its log shows them all, but is slow. So only
    a parse that falls behind is started again with the log on, and the clock never decides the result.
    """
    squeezed = _Squeezed(bytes(mask))
    started, behind, failed = time.thread_time(), False, False

    def stop_if_behind(offset: int, has_error: bool) -> bool:
        nonlocal behind
        behind = time.thread_time() - started > _HEAD_START_S + offset * _PACE_S_PER_BYTE
        return has_error or behind

    def read_log(_kind: tree_sitter.LogType, message: str) -> None:
        nonlocal failed
        failed |= message.startswith("resume version")

    tree = _parse(squeezed.text, stop_if_behind)
    if tree is None and behind:
        tree = _parse(squeezed.text, lambda _offset, has_error: has_error or failed, read_log)
    return None if tree is None or tree.root_node.has_error else Node(tree.root_node, squeezed)


def _parse(
    text: bytes, stop: Callable[[int, bool], bool], logger: Callable[[tree_sitter.LogType, str], None] | None = None
) -> tree_sitter.Tree | None:
    parser = tree_sitter.Parser(_language())
    if logger:
        parser.logger = logger
    try:
        return parser.parse(lambda offset, _point: text[offset : offset + _CHUNK_BYTES], progress_callback=stop)
    except ValueError:
        return None
