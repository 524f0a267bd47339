"""The one place that calls tree-sitter."""

from functools import cache

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

_CHUNK_BYTES = 4096


@cache
def _language() -> Language:
    return Language(tree_sitter_hcl.language())


def parse_mask(mask: bytes | bytearray) -> Node | None:
    """The syntax tree, or None at the first error: recovering from errors can take quadratic time."""
    whole = bytes(mask)
    try:
        tree = Parser(_language()).parse(
            lambda offset, _point: whole[offset : offset + _CHUNK_BYTES],
            progress_callback=lambda _offset, has_error: has_error,
        )
    except ValueError:
        return None
    return None if tree is None or tree.root_node.has_error else tree.root_node
