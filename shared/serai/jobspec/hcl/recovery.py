"""Find and explain every item that the grammar refuses, and take it out so that the rest can be read."""

import re
from itertools import pairwise

from serai.jobspec.hcl.errors import Finding, quote
from serai.jobspec.hcl.grammar import parse_mask
from serai.jobspec.hcl.scan import ESCAPE_HINT, Item, Scanner

_NAME = rb"[A-Za-z_][\w-]*+"
_HEADER = re.compile(_NAME + rb'(?:[ \t]*+(?:" *+"|' + _NAME + rb"))*+[ \t]*+\{")
_ASSIGNMENT = re.compile(_NAME + rb"[ \t]*+=(?![=>])")
_WORD = re.compile(rb'[\w][\w-]*+|" *+"|[$%]\{|==|!=|<=|>=|=>|&&|\|\||\.\.\.|\[\*\]|\.\*|\S')
_DIRECTIVE = re.compile(rb"%\{~?\s*(\w*)")
_TEMPLATE_TAG = re.compile(rb"\[\[[-. ]|\{[{%]")
_KEYWORDS = (b"for", b"in", b"if")
_INFIX = frozenset(b"+ * / % < > <= >= == != && || ? : = => . ,".split())
_CLOSERS = (b")", b"]", b"}")
_BATCH = 64


def recover(scanner: Scanner) -> tuple[set[int], list[int]]:
    """Mend the mask. Returns where attributes start whose value is lost, and where whole items were lost."""
    mask, broken, lost = scanner.mask, set(), []
    for item in _refused(scanner):
        if not item.reported:
            message, at, hint, _ = _explain(scanner, item)
            scanner.source.report(message, at, hint)
        assignment = _ASSIGNMENT.match(mask, item.start, item.end)
        width = item.end - item.start
        if item.opens_block:
            # A nameless block keeps the braces paired.
            mask[item.start : item.end] = b"x".ljust(width - 1) + b"{" if width > 1 else b"{"
            broken.add(item.start)
            lost.append(item.start)
        elif assignment and assignment.end() < item.end:
            mask[assignment.end() : item.end] = b"1".ljust(item.end - assignment.end())
            broken.add(item.start)
        else:
            mask[item.start : item.end] = b" " * width
            lost.append(item.start)
    return broken, lost


def _refused(scanner: Scanner) -> list[Item]:
    mask, refused = scanner.mask, []
    for first in range(0, len(scanner.items), _BATCH):
        doubtful = []
        for item in scanner.items[first : first + _BATCH]:
            shape = _HEADER.fullmatch if item.opens_block else _ASSIGNMENT.match
            if item.reported or not shape(mask, item.start, item.end):
                refused.append(item)
            elif not item.opens_block:
                doubtful.append(item)
        if not _are_attributes([mask[item.start : item.end] for item in doubtful]):
            refused += (item for item in doubtful if not _are_attributes([mask[item.start : item.end]]))
        if len(refused) > _BATCH * 2:
            break
    return sorted(refused, key=lambda item: item.start)


def _are_attributes(lines: list[bytearray]) -> bool:
    # Each goes in a block of its own, since the grammar would read on into the next line.
    root = parse_mask(b"".join(b"b {" + line + b"}\n" for line in lines))
    return root is not None and (
        not lines or all(block.children[2].child_count == 1 for block in root.children[0].children)
    )


def _explain(scanner: Scanner, item: Item) -> Finding:
    mask, text = scanner.mask, scanner.text
    if tag := _TEMPLATE_TAG.search(mask, item.start, item.end):
        hint = "if this is a template for Levant, Nomad Pack or Jinja, render it first"
        return Finding(f"what follows {quote(text[tag.start() : tag.start() + 2])} is not HCL", tag.start(), hint)
    words = list(_WORD.finditer(mask, item.start, item.end))
    first = text[words[0].start() : words[0].end()]
    if first.startswith('"'):
        hint = "drop the quotes"
        if item.assigns:
            hint += ', or write the enclosing block as a map: env = { "a.b" = "1" }'
        return Finding("a name must not be quoted", item.start, hint)
    if not re.match(_NAME, words[0][0]):
        return Finding(f"expected an attribute or a block, but found {quote(first)}", item.start)
    if item.opens_block and item.sequences:
        hint = 'use a dynamic block with "labels", or for a job set "id" and "name"'
        return Finding("a block's label must be plain text", item.sequences[0][0], hint)
    if not _ASSIGNMENT.match(mask, item.start, item.end):
        if len(words) > 1 and words[1][0] == b"." and item.assigns:
            hint = 'write the enclosing block as a map: env = { "a.b" = "1" }'
            return Finding("a name must not contain a dot", item.start, hint)
        hint = 'write an attribute as name = value, and a block as name "label" { with the brace on the same line'
        at = words[1].start() if len(words) > 1 else item.start
        return Finding(f'expected "=" or "{{" after {quote(first)}', at, hint)
    return _in_sequences(scanner, item) or _in_expression(scanner, words[1:])


def _in_sequences(scanner: Scanner, item: Item) -> Finding | None:
    mask = scanner.mask
    open_directives: list[tuple[bytes, int]] = []
    for start, end in item.sequences[:500]:
        directive = _DIRECTIVE.match(mask, start)
        keyword = bytes(directive[1]) if directive else b""
        shown = quote(scanner.text[start:end])
        if keyword in (b"else", b"endif", b"endfor"):
            wanted = b"for" if keyword == b"endfor" else b"if"
            if not open_directives or open_directives[-1][0] != wanted:
                return Finding(f'{shown} has no "%{{ {wanted.decode()} }}" to go with', start)
            if keyword != b"else":
                open_directives.pop()
            continue
        closing = b""
        if keyword in (b"if", b"for"):
            open_directives.append((keyword, start))
            closing = b"%{end" + keyword + b"}"
        if not parse_mask(b'a = "' + mask[start:end] + closing + b'"'):
            return Finding(
                f"{shown} is not a valid {'directive' if directive else 'interpolation'}", start, ESCAPE_HINT
            )
    if open_directives:
        keyword, start = open_directives[-1]
        return Finding("this directive is never closed", start, f'add "%{{ end{keyword.decode()} }}"')
    return None


def _in_expression(scanner: Scanner, words: list[re.Match[bytes]]) -> Finding:
    """Name the first two neighbours that cannot follow one another. `words` starts at the equals sign."""
    text = scanner.text

    def shown(word: re.Match[bytes]) -> str:
        real = text[word.start() : word.end()]
        if word[0].startswith(b'"'):
            return "a string"
        return "the end of the line" if real == "\n" else quote(real)

    continued = "to go on over several lines, put the expression in parentheses"
    for left, right in pairwise(words):
        before, after = bytes(left[0]), bytes(right[0])
        if after == b"<" and before == b"<":
            return Finding(
                "a heredoc starts with <<NAME and then a line end", left.start(), "remove what follows the name"
            )
        if before in _INFIX and (after in _INFIX or (after in _CLOSERS and before != b",")):
            hint = continued if text[right.start()] == "\n" else ""
            return Finding(f"expected a value after {shown(left)}, but found {shown(right)}", right.start(), hint)
        ends_value = before in _CLOSERS or before[-1:].isalnum() or (len(before) > 1 and before.endswith(b'"'))
        starts_value = after[:1].isalnum() or after == b"{" or (len(after) > 1 and after.startswith(b'"'))
        if ends_value and starts_value and before not in _KEYWORDS and after not in _KEYWORDS:
            hint = "a comma, an operator or a line end is missing, or the text needs quotes"
            return Finding(f"did not expect {shown(right)} after {shown(left)}", right.start(), hint)
    last = words[-1]
    if last[0] == b",":
        return Finding("unexpected comma", last.start(), "attributes are separated by line ends alone")
    if bytes(last[0]) in _INFIX or last[0] in (b"-", b"!"):
        return Finding(f"expected a value after {shown(last)}", last.start(), continued)
    return Finding("this is not a valid expression", words[1].start())
