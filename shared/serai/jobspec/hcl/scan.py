"""Prepare a file for the grammar.

tree-sitter-hcl ignores line ends, does not know `1e3`, and recovers badly from a stray quote or bracket. So it is given
a mask: ASCII text of the same length, in which comments and literal text are blank, heredocs are quoted, numbers are
plain, and a line end remains only where it ends an attribute or a block. Every offset holds for the real text too.
The same pass enforces the limits, before the grammar spends any memory.
"""

import re
from dataclasses import dataclass, field

from serai.jobspec.hcl.errors import HclError, quote
from serai.jobspec.hcl.limits import MAX_NESTING, MAX_TOKENS, LimitError, too_deep
from serai.jobspec.hcl.source import Source

_TOKEN = re.compile(
    r"""[ \t]*+(?:
      (?P<name>[A-Za-z_][A-Za-z0-9_-]*+(?![^\x00-\x7f]))
    | (?P<newline>\n[ \t\n]*+)
    | (?P<plain>"[^"\\$%\n]*+")
    | (?P<quote>")
    | (?P<open>[{(\[])
    | (?P<close>[})\]])
    | (?P<number>[0-9]++(?:\.[0-9]++|\.(?=[eE][+-]?[0-9]))?+(?:[eE][+-]?[0-9]++)?+)
    | (?P<comment>(?:\#|//)[^\n]*+|/\*(?s:.*?)\*/)
    | (?P<unclosed>/\*)
    | (?P<heredoc><<-?(?P<marker>[^\W\d][\w-]*+)[ \t]*+\n)
    | (?P<operator>==|!=|<=|>=|=>|&&|\|\||\.\.\.|[-+*/%<>!?:,.=~])
    | (?P<wide>[^\W\d][\w\u0300-\u036f-]*+)
    | (?P<end>\Z)
    | (?P<stray>.))""",
    re.VERBOSE,
)
_IN_QUOTES = re.compile(r'\\[^\n]|\$\$\{|%%\{|[$%]\{|["\n]')
_SEQUENCE = re.compile(r"\$\$\{|%%\{|[$%]\{")
_FOR = re.compile(r"(?:\s++|(?:#|//)[^\n]*+|/\*(?s:.*?)\*/)*+for(?![\w-])")
_SPLAT = re.compile(r"\[[ \t]*\*[ \t]*\]|\.[ \t]*\*")
_SHELL_EXPANSION = re.compile(r"(?<!\s)(?:#|//)[^\n{}]{0,200}\}")
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_STRAY_HINTS = {
    "'": "strings take double quotes",
    "`": "strings take double quotes",
    "\u201c": 'use the straight quote "',
    "\u201d": 'use the straight quote "',
    ";": "put each attribute on a line of its own",
    "\r": "save the file with LF or CRLF line ends",
    "\xa0": "it is a no-break space; type a plain one",
    "\x00": "save the file as UTF-8",
    "$": 'outside a string, write the expression without "${" and "}"',
}
ESCAPE_HINT = 'to keep the text as it is, write "$${" for "${" and "%%{" for "%{"'


@dataclass(slots=True)
class Item:
    """One attribute, or one block from its type to its opening brace."""

    start: int
    end: int = 0
    opens_block: bool = False
    assigns: bool = False
    reported: bool = False
    sequences: list[tuple[int, int]] = field(default_factory=list)


class Scanner:
    def __init__(self, source: Source, text: str) -> None:
        self.source = source
        self.text = text
        self.mask = bytearray(text.encode("ascii", "replace"))
        self.items: list[Item] = []
        self._item = Item(0)
        self._tokens = 0
        self._depth = 0

    def scan(self) -> None:
        """Raises HclError where brackets or quotes do not pair up, since nothing after that can be trusted."""
        self._code(0, "file", "")

    def _blank(self, start: int, end: int) -> None:
        self.mask[start:end] = b" " * (end - start)

    def _count(self, at: int) -> None:
        self._tokens += 1
        if self._tokens > MAX_TOKENS:
            raise LimitError(f"the file is past the limit of {MAX_TOKENS:,} tokens", at)

    def _code(self, at: int, context: str, closer: str) -> int:
        """Scan to the closing bracket, and return the offset after it."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise too_deep(at - 1)
        text, mask, opened = self.text, self.mask, at - 1
        in_body = context in ("file", "block")
        item: Item | None = None
        previous = ","
        while True:
            match = _TOKEN.match(text, at)
            assert match is not None and match.lastgroup is not None
            kind = match.lastgroup
            start, at = match.span(kind)
            self._count(start)
            if kind == "comment" and context == "sequence" and _SHELL_EXPANSION.match(text, start):
                # Read as a comment, a shell's ${#list} or ${path#prefix} would swallow its own closing brace.
                kind, at = "stray", start + 1
            if kind == "comment":
                self._blank(start, at)
                continue
            if item and kind in ("newline", "close", "end"):
                item.end, item = start, None
            if kind == "newline":
                if not in_body:
                    self._blank(start, at)
                    if context == "object" and previous != ",":
                        mask[start], previous = ord(","), ","
                continue
            token = text[start:at]
            if kind in ("close", "end"):
                if token != closer:
                    raise self._unpaired(opened, context, start, token)
                self._depth -= 1
                return at
            if in_body and item is None:
                item = self._item = Item(start)
                self.items.append(item)
            if kind == "name":
                pass
            elif kind == "plain":
                self._blank(start + 1, at - 1)
            elif kind == "operator":
                if item and token == "=":
                    item.assigns = True
                elif token == "." and (splat := _SPLAT.match(text, start)):
                    at = self._splat(splat, b".*")
            elif kind == "quote":
                at = self._quoted(at)
            elif kind == "open":
                if item and token == "{" and not item.assigns:
                    item.end, item.opens_block, item = at, True, None
                    at = self._code(at, "block", "}")
                elif token == "[" and (splat := _SPLAT.match(text, start)):
                    at = self._splat(splat, b"[*]")
                else:
                    is_object = token == "{" and not _FOR.match(text, at)
                    at = self._code(at, "object" if is_object else "brackets", _CLOSERS[token])
            elif kind == "number":
                if previous != ".":
                    mask[start:at] = b"1" * (at - start)
                elif "." in token:
                    self.source.report("two positions cannot be chained with dots", start, "write them like [0][1]")
            elif kind == "heredoc":
                if match.end("marker") < at - 1:
                    hint = "remove the spaces at the end of the line"
                    self.source.report("nothing may follow the name of a heredoc", match.end("marker"), hint)
                at = self._heredoc(start, at, match["marker"])
            elif kind == "wide":
                mask[start:at] = b"x" * (at - start)
            elif kind == "unclosed":
                raise HclError('this comment is never closed with "*/"', start)
            else:
                self._stray(start, token, context)
            previous = token

    def _splat(self, match: re.Match[str], tight: bytes) -> int:
        self.mask[match.start() : match.end()] = tight.ljust(len(match[0]))
        return match.end()

    def _stray(self, at: int, character: str, context: str) -> None:
        if not self._item.reported:
            self._item.reported = True
            hint = ESCAPE_HINT if context == "sequence" else _STRAY_HINTS.get(character, "")
            self.source.report(f"unexpected character {quote(character)}", at, hint)

    def _unpaired(self, opened: int, context: str, at: int, token: str) -> HclError:
        if context == "file":
            return HclError(f"this {quote(token)} closes nothing", at)
        if context == "sequence":
            return HclError(
                f"this {quote(self.text[opened - 1 : opened + 1])} is never closed", opened - 1, ESCAPE_HINT
            )
        opener = self.text[opened]
        found = f"found {quote(token)} on line {self.source.position(at)[0]}" if token else "the file ends first"
        return HclError(f"this {quote(opener)} is never closed", opened, f'expected "{_CLOSERS[opener]}", but {found}')

    def _sequence(self, start: int) -> int:
        item = self._item
        end = self._code(start + 2, "sequence", "}")
        item.sequences.append((start, end))
        return end

    def _quoted(self, at: int) -> int:
        opened, literal = at - 1, at
        while match := _IN_QUOTES.search(self.text, at):
            token, at = match[0], match.end()
            if token == "\n":
                break
            self._count(at)
            if token == '"':
                self._blank(literal, at - 1)
                return at
            if token in ("${", "%{"):
                self._blank(literal, at - 2)
                literal = at = self._sequence(at - 2)
        # Close the string at the end of its line, so that the rest of the file is still read.
        end = match.start() if match else len(self.text)
        self._blank(literal, end)
        if not self._item.reported:
            self._item.reported = True
            hint = 'add the closing quote; for several lines write "\\n" or use a heredoc (<<EOT)'
            self.source.report("this string is not closed on its line", opened, hint)
        return end

    def _heredoc(self, opened: int, at: int, marker: str) -> int:
        text, literal = self.text, opened
        closing = self._closing_line(marker, at, opened)
        while match := _SEQUENCE.search(text, at, closing[0]):
            at = match.end()
            self._count(at)
            if len(match[0]) == 2:
                self._blank(literal, at - 2)
                literal = at = self._sequence(at - 2)
                if at > closing[0]:
                    closing = self._closing_line(marker, text.find("\n", at) + 1 or len(text), opened)
        end = closing[1]
        self._blank(literal, end)
        self.mask[opened] = self.mask[end - 1] = ord('"')
        return end

    def _closing_line(self, marker: str, at: int, opened: int) -> tuple[int, int]:
        """The first line from `at` on that holds only the marker."""
        text = self.text
        while (found := text.find(marker, at)) >= 0:
            self._count(found)
            start, end = text.rfind("\n", 0, found) + 1, text.find("\n", found)
            end = len(text) if end < 0 else end
            if text[start:end].strip() == marker:
                return start, end
            at = end
        raise HclError("this heredoc is never closed", opened, f"end it with {quote(marker)} on a line of its own")
