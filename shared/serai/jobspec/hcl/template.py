"""Quoted strings and heredocs: escapes, strip markers, indentation and directives."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from serai.jobspec.hcl.errors import HclError, quote
from serai.jobspec.hcl.grammar import Node
from serai.jobspec.hcl.limits import MAX_NESTING, too_deep
from serai.jobspec.hcl.syntax import Conditional, Expression, For, Joined, Literal, Template

if TYPE_CHECKING:
    from serai.jobspec.hcl.parse_expression import ExpressionReader

_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)|\$\$\{|%%\{")
_SIMPLE_ESCAPES = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\", "$${": "${", "%%{": "%{"}
_GROUPS = ("template_directive", "template_if", "template_for")
_SEQUENCES = frozenset(
    f"template_{name}" for name in ("interpolation", "if_intro", "else_intro", "if_end", "for_start", "for_end")
)
# The indentation of a line that holds more than spaces. "\0" stands for the sequence that follows the text.
_INDENT = re.compile(r"\n([^\S\n]*+)(?=\S)")


def unescape(raw: str, at: int) -> str:
    def replace(match: re.Match[str]) -> str:
        escape = match[0]
        if escape in _SIMPLE_ESCAPES:
            return _SIMPLE_ESCAPES[escape]
        if len(escape) == 2:
            hint = 'write "\\\\" for a backslash; the escapes are \\n, \\r, \\t, \\", \\uNNNN and \\UNNNNNNNN'
            raise HclError(f"a backslash cannot escape {quote(escape[1])}", at + match.start(), hint)
        code = int(escape[2:], 16)
        if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
            raise HclError(f"{escape} is not a Unicode character", at + match.start())
        return chr(code)

    return _ESCAPE.sub(replace, raw) if "\\" in raw or "{" in raw else raw


def read_template(reader: ExpressionReader, node: Node) -> Expression:
    """Literal text comes from the source between the sequences, since the grammar sees none of it."""
    text, at = reader.text, node.start_byte
    is_heredoc = text[at] == "<"
    start, end = at + 1, node.end_byte - 1
    if is_heredoc:
        start, end = text.index("\n", at) + 1, text.rindex("\n", at, end) + 1
    sequences = list(_sequences(node, 0)) if node.type == "quoted_template" else []
    edges = [start, *(edge for each in sequences for edge in (each.start_byte, each.end_byte)), end]
    texts = [
        text[left:right].replace("$${", "${").replace("%%{", "%{") if is_heredoc else unescape(text[left:right], left)
        for left, right in zip(edges[::2], edges[1::2], strict=True)
    ]
    if texts == ["", ""] and sequences[0].type == "template_interpolation":
        # A lone interpolation keeps its value's type. The wrapper keeps `a["${0}"]` from counting as constant.
        inner = _inner(reader, sequences[0])
        return Conditional(at, Literal(at, True), inner, inner) if isinstance(inner, Literal) else inner
    for index, sequence in enumerate(sequences):
        if text[sequence.end_byte - 2] == "~":
            texts[index + 1] = _strip_start(texts[index + 1], is_heredoc)
        if text[sequence.start_byte + 2] == "~":
            texts[index] = _strip_end(texts[index], is_heredoc)
    if text.startswith("<<-", at):
        texts = _dedent(texts)
    if is_heredoc:
        texts = [each.replace("\n", reader.line_end(at)) for each in texts]
    if not sequences:
        return Literal(at, texts[0])
    return _assemble(reader, at, iter(texts), iter(sequences))[0]


def _sequences(node: Node, depth: int) -> Iterator[Node]:
    if depth > MAX_NESTING:
        raise too_deep(node.start_byte)
    for child in node.children:
        if child.type in _SEQUENCES:
            yield child
        elif child.type in _GROUPS:
            yield from _sequences(child, depth + 1)


def _strip_start(text: str, is_heredoc: bool) -> str:
    """In a heredoc, a strip marker reaches no further than one line."""
    cut = (is_heredoc and text.find("\n") + 1) or len(text)
    return text[:cut].lstrip() + text[cut:]


def _strip_end(text: str, is_heredoc: bool) -> str:
    cut = text.rfind("\n", 0, -1) + 1 if is_heredoc else 0
    return text[:cut] + text[cut:].rstrip()


def _dedent(texts: list[str]) -> list[str]:
    """Remove the indentation that all lines share. Blank lines neither count nor change."""
    padded = [text + "\0" for text in texts[:-1]] + texts[-1:]
    padded[0] = "\n" + padded[0]
    width = min((len(indent) for text in padded for indent in _INDENT.findall(text)), default=0)
    if not width:
        return texts
    shared = re.compile(rf"\n[^\S\n]{{{width}}}(?=[^\S\n]*+\S)")
    padded = [shared.sub("\n", text) for text in padded]
    padded[0] = padded[0][1:]
    return [text[:-1] for text in padded[:-1]] + padded[-1:]


def _inner(reader: ExpressionReader, sequence: Node) -> Expression:
    for child in sequence.children:
        if child.type == "expression":
            return reader.expression(child)
    raise HclError("this interpolation is empty", sequence.start_byte, 'to keep the text as it is, write "$${"')


def _assemble(
    reader: ExpressionReader, at: int, texts: Iterator[str], sequences: Iterator[Node]
) -> tuple[Template, str]:
    """Read up to an else, an end or the last text, and say which it was."""
    parts: list[Expression] = []
    while True:
        if text := next(texts):
            parts.append(Literal(at, text))
        sequence = next(sequences, None)
        if sequence is None:
            return Template(at, parts), ""
        kind, start = sequence.type, sequence.start_byte
        if kind == "template_interpolation":
            parts.append(_inner(reader, sequence))
        elif kind == "template_if_intro":
            if_true, ending = _assemble(reader, start, texts, sequences)
            has_else = ending == "template_else_intro"
            if_false = _assemble(reader, start, texts, sequences)[0] if has_else else Template(start, [])
            parts.append(Conditional(start, _inner(reader, sequence), if_true, if_false))
        elif kind == "template_for_start":
            body, _ = _assemble(reader, start, texts, sequences)
            parts.append(Joined(start, For(start, *reader.loop_header(sequence.children), None, body)))
        else:
            return Template(at, parts), kind
