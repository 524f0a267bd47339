"""Parses a file into sections and assignments, and checks HCL's rules about what may share a line."""

import re
from collections.abc import Iterator

from serai.jobspec.hcl.errors import HclError, quote
from serai.jobspec.hcl.parse_expression import ExpressionParser
from serai.jobspec.hcl.scan import Scanner, Statement, Token
from serai.jobspec.hcl.source import SourceFile
from serai.jobspec.hcl.syntax import Assignment, Expression, InvalidExpression, Section
from serai.jobspec.hcl.syntax_errors import bad_statement
from serai.jobspec.hcl.template import unescape

_OWN_META_KEY = re.compile(r'"serai\.\w+"')


def parse_file(source: SourceFile) -> Section:
    """Reports each syntax error, and returns what could be read around them."""
    file, parser = Section(0, "", []), _SectionParser(source)
    try:
        parser.fill(file, Scanner(source).statements())
    except HclError as error:
        # With a bracket missing, statements land in the wrong block, so the parser's own errors would mislead.
        file, parser.errors = Section(0, "", [], incomplete=True), [error]
    finally:
        for each in parser.errors:
            source.report_error(each)
    return file


def parse_expression(text: str) -> Expression:
    """Parses a value given outside any file. Raises HclError, with no position."""
    source = SourceFile(text + "\n", "", [])
    try:
        tokens = Scanner(source).expression()
        if not source.problems:
            return ExpressionParser(source, tokens, []).whole()
    except HclError as error:
        source.report_error(error)
    raise HclError(source.problems[0].message)


class _SectionParser:
    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.errors: list[HclError] = []

    def fill(self, section: Section, statements: Iterator[Statement]) -> None:
        """Adds the statements to the section. One that is no attribute or block makes it incomplete."""
        first, count = None, 0
        while (statement := next(statements)).tokens[0].kind not in ("}", "end"):
            count += 1
            readable = _is_readable(statement) or self._is_own_meta(section, statement)
            if not readable:
                section.incomplete = True
                if not statement.reported:
                    self.errors.append(bad_statement(self.source.text, statement))
                if not statement.block:
                    continue
            if first and not statement.starts_line:
                self._refuse(statement, "expected a line end after the block", "start each item on a line of its own")
            first = first or statement
            if not statement.block:
                self._assign(section, statement)
            elif readable:
                kind, *labels = map(self._label, statement.tokens[:-2])
                section.sections.append(Section(statement.tokens[0].start, kind, labels))
                self.fill(section.sections[-1], statement.block)
            else:
                # The block is lost, but the errors inside it can still be reported.
                self.fill(Section(0, "", []), statement.block)
        if first and section.type:
            self._check_braces(first, count, statement)

    def _is_own_meta(self, section: Section, statement: Statement) -> bool:
        """Whether it is `"serai.name" =` in a meta block. HCL has no quoted names, but that is what people write."""
        first, second = statement.tokens[:2]
        assigns = section.type == "meta" and second.kind == "=" and not statement.block
        return assigns and _OWN_META_KEY.fullmatch(self.source.text, first.start, first.end) is not None

    def _refuse(self, statement: Statement, message: str, hint: str = "") -> None:
        self.errors.append(HclError(message, statement.tokens[0].start, hint))

    def _assign(self, section: Section, statement: Statement) -> None:
        key, _, value = statement.tokens[:3]
        name = self.source.text[key.start : key.end].strip('"')
        assignment = Assignment(key.start, name, InvalidExpression(value.start), [])
        if not statement.reported:
            parser = ExpressionParser(self.source, statement.tokens, [], first=2)
            try:
                assignment.expression, assignment.uses = parser.whole(), parser.uses
            except HclError as error:
                self.errors.append(error.with_traceback(None))
        if (earlier := section.assignments.setdefault(name, assignment)) is not assignment:
            line = self.source.position(earlier.at)[0]
            self._refuse(statement, f"{quote(name)} is already set on line {line}", "set each attribute once")

    def _label(self, token: Token) -> str:
        written = self.source.text[token.start : token.end]
        try:
            return written if token.kind == "name" else unescape(written[1:-1], token.start + 1)
        except HclError as error:
            self.errors.append(error)
            return written[1:-1]

    def _check_braces(self, first: Statement, count: int, closer: Statement) -> None:
        """A block's statements are on lines of their own, or are one attribute on the line of both braces."""
        if first.starts_line:
            if not closer.starts_line:
                self._refuse(closer, "the closing brace must be on a line of its own")
        elif first.block:
            hint = "put the inner block on a line of its own"
            self._refuse(first, "a one-line block cannot hold another block", hint)
        elif count > 1 or closer.starts_line:
            hint = "start a new line after the opening brace"
            self._refuse(first, "a one-line block holds one attribute, and closes on that line", hint)


def _is_readable(statement: Statement) -> bool:
    """Whether it starts with `name =`, or is `name "label" ... {`."""
    tokens = statement.tokens
    if tokens[0].kind != "name":
        return False
    if statement.block:
        return all(label.kind in ("name", "string") and not label.inner for label in tokens[1:-2])
    return tokens[1].kind == "="
