"""Reading a filter expression into a tree."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, NoReturn

from serai.model.problem import SeraiError
from serai.model.regexp import compile_cost, compile_regexp
from serai.templates.go.constants import unquote
from serai.templates.values import to_bytes

MAX_LENGTH = 8192
MAX_DEPTH = 32
MAX_PATTERN_BYTES = 256 * 1024
MAX_PATTERN_COST = 20_000
"""Of all of an expression's patterns together, in RE2's instructions."""

_SPACE = re.compile(r"[ \t\r\n]*")
_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_/]*")
_DOTTED_PART = re.compile(rf"\.(?:{_NAME.pattern}|[0-9]+)")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?![^ \t\r\n)}])")
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`')
_PLAIN_VALUE = "a value (in quotes, unless it is a plain word or number)"

Selector = tuple[str, ...]
Operator = Literal["==", "contains", "is empty", "is nil", "matches"]


class FilterError(SeraiError):
    """An expression that cannot be read, or cannot be applied to a record."""


class Match(NamedTuple):
    selector: Selector
    operator: Operator
    value: str = ""
    pattern: Any = None
    """For `matches`, the value as RE2 compiled it."""


class Not(NamedTuple):
    operand: "Expression"


class Junction(NamedTuple):
    every: bool
    """True for `and`, and false for `or`."""
    operands: tuple["Expression", ...]


class Quantifier(NamedTuple):
    every: bool
    """True for `all`, and false for `any`."""
    selector: Selector
    names: tuple[str, ...]
    """One name for a list's item or a map's key, or two for the index or key and the value."""
    body: "Expression"


Expression = Match | Not | Junction | Quantifier


def parse(text: str) -> Expression:
    """The expression's tree. Raises FilterError, which names the place."""
    if len(text) > MAX_LENGTH:
        raise FilterError(f"The filter is longer than {MAX_LENGTH:,} characters.")
    return _Parser(text).whole()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._at, self._depth, self._pattern_cost = text, 0, 0, 0

    def whole(self) -> Expression:
        found = self._either()
        if self._skip_space() < len(self._text):
            self._expected('"and", "or" or the end')
        return found

    def _either(self) -> Expression:
        return self._junction("or", lambda: self._junction("and", self._operand))

    def _junction(self, word: str, operand: Callable[[], Expression]) -> Expression:
        operands = [operand()]
        while self._word(word):
            operands.append(operand())
        return Junction(word == "and", tuple(operands)) if operands[1:] else operands[0]

    def _nested(self, read: Callable[[], Expression], closing: str = "") -> Expression:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._refuse(f"it is nested more than {MAX_DEPTH} deep")
        found = read()
        if closing and not self._sign(closing):
            self._expected(f'"and", "or" or "{closing}"')
        self._depth -= 1
        return found

    def _operand(self) -> Expression:
        if self._sign("("):
            return self._nested(self._either, ")")
        start = self._skip_space()
        # No word is reserved: `all in Tags` looks for the tag "all".
        if (word := self._word("not", "any", "all")) and not self._before_operator():
            return Not(self._nested(self._operand)) if word == "not" else self._quantifier(word == "all")
        self._at = start
        return self._match()

    def _before_operator(self) -> bool:
        start = self._at
        self._word("not")
        found = self._word("in", "contains", "matches", "is") or self._sign("==") or self._sign("!=")
        self._at = start
        return bool(found) or self._text.startswith((".", "["), start)

    def _quantifier(self, every: bool) -> Quantifier:
        selector = self._selector()
        if not self._word("as"):
            self._expected('"as"')
        names = self._names()
        if names == ("_",) or len(set(names)) < len(names):
            self._refuse("the key and the value need different names, and only one of two may be _")
        if not self._sign("{"):
            self._expected('"{"')
        return Quantifier(every, selector, names, self._nested(self._either, "}"))

    def _names(self) -> tuple[str, ...]:
        first = self._name()
        return (first, self._name()) if self._sign(",") else (first,)

    def _name(self) -> str:
        return "_" if self._sign("_") else self._take(_NAME) or self._expected("a name")

    def _match(self) -> Expression:
        start = self._at
        value = self._value('a selector, "not", "any", "all" or "("')
        negated = bool(self._word("not"))
        if self._word("in"):
            found = Match(self._selector(), "contains", value)
        else:
            self._at = start
            found, negated = self._comparison(self._selector())
        return Not(found) if negated else found

    def _comparison(self, selector: Selector) -> tuple[Match, bool]:
        """What follows the selector, and whether it is negated."""
        if (negated := self._sign("!=")) or self._sign("=="):
            return Match(selector, "==", self._value()), negated
        if self._word("is"):
            negated = bool(self._word("not"))
            word = self._word("empty", "nil") or self._expected('"empty" or "nil"')
            return Match(selector, "is empty" if word == "empty" else "is nil"), negated
        negated = bool(self._word("not"))
        if self._word("contains"):
            return Match(selector, "contains", self._value()), negated
        if not self._word("matches"):
            self._expected('"==", "!=", "in", "contains", "matches" or "is"')
        value = self._value()
        return Match(selector, "matches", value, self._compiled(value)), negated

    def _compiled(self, pattern: str) -> Any:
        self._pattern_cost += compile_cost(pattern)
        if self._pattern_cost <= MAX_PATTERN_COST:
            try:
                compiled = compile_regexp(to_bytes(pattern).decode(), MAX_PATTERN_BYTES)
            except ValueError as error:
                self._refuse(f"the regular expression is not valid ({error})")
            self._pattern_cost += compiled.programsize
        if self._pattern_cost > MAX_PATTERN_COST:
            self._refuse("its regular expressions are too large")
        return compiled

    def _value(self, wanted: str = _PLAIN_VALUE) -> str:
        if (text := self._string()) is not None:
            return text
        return self._take(_NUMBER) or ".".join(self._path() or self._expected(wanted))

    def _selector(self) -> Selector:
        start = self._skip_space()
        if self._text.startswith('"/', start) and (pointer := self._string()):
            return tuple(part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:])
        return self._path() or self._expected('a selector, such as Meta.team or "/Meta/team"')

    def _path(self) -> Selector:
        """A dotted or bracketed selector, or none if there is no name here."""
        parts = [name] if (name := self._take(_NAME)) else []
        while parts:
            if dotted := _DOTTED_PART.match(self._text, self._at):
                self._at = dotted.end()
                parts.append(dotted[0][1:])
            elif self._text.startswith("[", self._at):
                self._at += 1
                key = self._string()
                parts.append(self._expected("a key in quotes") if key is None else key)
                if not self._sign("]"):
                    self._expected('"]"')
            else:
                break
        return tuple(parts)

    def _string(self) -> str | None:
        start = self._skip_space()
        if not self._text.startswith(('"', "`"), start):
            return None
        try:
            return unquote(self._take(_STRING) or self._refuse("the string has no end"))
        except ValueError:
            self._at = start
            self._refuse("the string has an unknown escape; double the backslash, or use `backticks`")

    def _word(self, *words: str) -> str:
        """Reads one of the words, if it is next."""
        found = _NAME.match(self._text, self._skip_space())
        return self._take(_NAME) if found and found[0] in words else ""

    def _sign(self, sign: str) -> bool:
        if found := self._text.startswith(sign, self._skip_space()):
            self._at += len(sign)
        return found

    def _take(self, token: re.Pattern[str]) -> str:
        if not (found := token.match(self._text, self._skip_space())):
            return ""
        self._at = found.end()
        return found[0]

    def _skip_space(self) -> int:
        space = _SPACE.match(self._text, self._at)
        self._at = space.end() if space else self._at
        return self._at

    def _expected(self, what: str) -> NoReturn:
        self._skip_space()
        self._refuse(f"expected {what}")

    def _refuse(self, reason: str) -> NoReturn:
        raise FilterError(f"The filter cannot be read at character {self._at + 1}: {reason}.")
