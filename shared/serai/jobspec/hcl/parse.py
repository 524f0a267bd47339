"""Turn text into sections and assignments, holding it to HCL's rules about lines."""

import re
from bisect import bisect_left

from serai.jobspec.hcl.errors import HclError, quote
from serai.jobspec.hcl.grammar import Node, parse_mask
from serai.jobspec.hcl.limits import MAX_SOURCE_CHARACTERS, LimitError
from serai.jobspec.hcl.parse_expression import ExpressionReader
from serai.jobspec.hcl.recovery import recover
from serai.jobspec.hcl.scan import Scanner
from serai.jobspec.hcl.source import Source
from serai.jobspec.hcl.syntax import Assignment, Broken, Expression, Section
from serai.jobspec.hcl.template import unescape

_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_file(source: Source) -> Section:
    """Reports each syntax error, and returns what could be read around them."""
    try:
        return _parse(source)
    except HclError as error:
        source.report_error(error)
        return Section(0, "", [], incomplete=True)


def parse_expression(text: str) -> Expression:
    """Parse a value given outside any file. Its findings have no place."""
    source = Source(f"value = ({text}\n)", "", [])
    file = parse_file(source)
    if source.problems or file.sections or len(file.assignments) != 1:
        raise HclError(source.problems[0].message if source.problems else "this is not a valid expression")
    return file.assignments["value"].expression


def _parse(source: Source) -> Section:
    text = source.text
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise LimitError(f"the file is past the limit of {MAX_SOURCE_CHARACTERS:,} characters")
    if not text.isascii() and (surrogate := _SURROGATE.search(text)):
        raise HclError("the file is not valid UTF-8", surrogate.start())
    if "\r" in text and "\n" not in text:
        raise HclError("the lines end with CR alone", text.index("\r"), "save the file with LF or CRLF line ends")
    scanner = Scanner(source, text)
    scanner.scan()
    reader = _SectionReader(scanner)
    root = None if any(item.reported for item in scanner.items) else parse_mask(scanner.mask)
    if root is None or not reader.follows_lines(root):
        before = len(source.problems)
        reader.broken, reader.lost = recover(scanner)
        root = parse_mask(scanner.mask)
        # The grammar also takes a file that is one bare object.
        if root is None or (root.child_count and root.children[0].type != "body"):
            explained = len(source.problems) > before or any(item.reported for item in scanner.items)
            raise HclError("" if explained else "this is not valid HCL", 0)
    file = Section(0, "", [])
    reader.fill(file, root.children[0].children if root.child_count else [], 0, len(text))
    return file


class _SectionReader:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.source = scanner.source
        self.text = scanner.text
        self.mask = scanner.mask
        self.broken: set[int] = set()
        self.lost: list[int] = []

    def follows_lines(self, root: Node) -> bool:
        """Whether the grammar, which ignores line ends, found the very items that the lines hold."""
        found = []
        pending = root.children
        while pending:
            node = pending.pop()
            kind = node.type
            if kind == "body":
                pending += node.children
            elif kind == "attribute":
                found.append(node.start_byte)
            elif kind == "block":
                found.append(node.start_byte)
                pending.append(node.children[-2])
            elif kind != "block_start":
                return False
        return sorted(found) == [item.start for item in self.scanner.items]

    def fill(self, section: Section, nodes: list[Node], start: int, end: int) -> None:
        lost_here = self._lost_between(start, end)
        previous_end = None
        for node in nodes:
            at = node.start_byte
            if previous_end is not None and self.mask.find(b"\n", previous_end, at) < 0:
                self.source.report("expected a line end after the block", at, "start each item on a line of its own")
            previous_end = node.end_byte
            if node.type == "attribute":
                self._assignment(section, node)
            elif at not in self.broken:
                lost_here -= self._lost_between(at, previous_end)
                section.sections.append(self._section(node))
        section.incomplete = lost_here > 0

    def _lost_between(self, start: int, end: int) -> int:
        return bisect_left(self.lost, end) - bisect_left(self.lost, start) if self.lost else 0

    def _assignment(self, section: Section, node: Node) -> None:
        key, _, value = node.children
        at = key.start_byte
        name = self.text[at : key.end_byte]
        if earlier := section.assignments.get(name):
            line = self.source.position(earlier.at)[0]
            self.source.report(f"{quote(name)} is already set on line {line}", at, "set each attribute once")
            return
        reader = ExpressionReader(self.text, self.source.line_end)
        try:
            expression = Broken(value.start_byte) if at in self.broken else reader.expression(value)
        except HclError as error:
            self.source.report_error(error.place(value.start_byte))
            expression = Broken(value.start_byte)
        section.assignments[name] = Assignment(at, name, expression, reader.uses)

    def _section(self, node: Node) -> Section:
        *header, closer = node.children
        items = header.pop().children if header[-1].type == "body" else []
        opener = header.pop().end_byte
        kind, *labels = (self._label(word) for word in header)
        section = Section(node.start_byte, kind, labels)
        if items:
            self._check_braces(items, opener, closer.start_byte)
        self.fill(section, items, opener, closer.start_byte)
        return section

    def _label(self, node: Node) -> str:
        start, end = node.start_byte, node.end_byte
        if node.type == "identifier":
            return self.text[start:end]
        try:
            if self.text[start] != '"':
                raise HclError("a block's label must be plain text", start)
            return unescape(self.text[start + 1 : end - 1], start + 1)
        except HclError as error:
            self.source.report_error(error)
            return self.text[start + 1 : end - 1]

    def _check_braces(self, items: list[Node], opened: int, closed: int) -> None:
        first, last = items[0], items[-1]
        closes_on_own_line = self.mask.find(b"\n", last.end_byte, closed) >= 0
        if self.mask.find(b"\n", opened, first.start_byte) >= 0:
            if not closes_on_own_line:
                self.source.report("the closing brace must be on a line of its own", closed)
        elif first.type == "block":
            hint = "put the inner block on a line of its own"
            self.source.report("a one-line block cannot hold another block", first.start_byte, hint)
        elif len(items) > 1 or closes_on_own_line:
            hint = "start a new line after the opening brace"
            self.source.report("a one-line block holds one attribute, and closes on that line", first.start_byte, hint)
