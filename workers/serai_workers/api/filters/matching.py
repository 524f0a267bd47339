"""Testing records against a filter expression."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from serai.templates.go import constants
from serai.templates.values import to_bytes
from serai_workers.api.filters.fields import Field, Kind
from serai_workers.api.filters.syntax import (
    Expression,
    FilterError,
    Junction,
    Match,
    Not,
    Quantifier,
    Selector,
    parse,
)

MAX_STEPS_A_RECORD = 50_000
MAX_STEPS = 1_000_000
"""Quantifiers multiply, so a short expression can ask for any amount of work. A step takes a few microseconds."""
CHARACTERS_A_STEP = 1000

_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_SCALARS = ("text", "an integer", "a number", "a boolean")

Scope = Mapping[str, Field]
"""The names that the enclosing quantifiers have bound."""


class Filter:
    """An expression, to be applied to the records of one list. Raises FilterError, as `matches` does."""

    def __init__(self, text: str) -> None:
        self._expression = parse(text)
        self._fields = set(_fields_read(self._expression))
        self._steps = self._limit = 0

    def reads(self, field: str) -> bool:
        """Whether it may read that top-level field. A costly field can be left out of the records if not."""
        return field in self._fields

    def matches(self, record: Mapping[str, Any]) -> bool:
        self._limit = min(MAX_STEPS, self._steps + MAX_STEPS_A_RECORD)
        return self._holds(self._expression, Field(record, "an object"), {})

    def _holds(self, expression: Expression, record: Field, scope: Scope) -> bool:
        self._spend(1)
        if isinstance(expression, Not):
            return not self._holds(expression.operand, record, scope)
        if isinstance(expression, Junction):
            results = (self._holds(each, record, scope) for each in expression.operands)
        else:
            field = _select(expression.selector, record, scope)
            if isinstance(expression, Match):
                self._spend(_cost(expression, field))
                return _compare(expression, field)
            bound = _bindings(expression, field)
            results = (self._holds(expression.body, record, {**scope, **names}) for names in bound)
        return all(results) if expression.every else any(results)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._limit:
            limits = f"{MAX_STEPS_A_RECORD:,} steps for a record, or {MAX_STEPS:,} for the list"
            raise FilterError(f"The filter takes more than {limits}. Simplify it, or narrow the list with a prefix.")


def _fields_read(expression: Expression) -> Iterator[str]:
    if isinstance(expression, Not):
        yield from _fields_read(expression.operand)
    elif isinstance(expression, Junction):
        for operand in expression.operands:
            yield from _fields_read(operand)
    else:
        yield expression.selector[0]
        if isinstance(expression, Quantifier):
            yield from _fields_read(expression.body)


def _select(selector: Selector, record: Field, scope: Scope) -> Field:
    return scope[selector[0]].select(selector[1:]) if selector[0] in scope else record.select(selector)


def _bindings(quantifier: Quantifier, field: Field) -> Iterator[Scope]:
    if field.kind == "absent":
        return
    if field.kind not in ("a list", "a map"):
        raise field.refusal(f'is {field.kind}, and "any" and "all" need a list or a map')
    is_map, names = field.kind == "a map", quantifier.names
    for key in field.value if is_map else range(len(field.value)):
        position = Field(key, "text" if is_map else "an integer", names[:1])
        if len(names) == 2:
            yield {names[0]: position, names[1]: field.child(key)}
        else:
            yield {names[0]: position if is_map else field.child(key)}


def _cost(match: Match, field: Field) -> int:
    """The steps of a search through a text or a list."""
    if field.kind == "text" and match.operator in ("contains", "matches"):
        # At worst, RE2 runs each of its instructions for each character.
        width: int = match.pattern.programsize if match.pattern else 1
        return len(field.value) * width // CHARACTERS_A_STEP
    return len(field.value) if (field.kind, match.operator) == ("a list", "contains") else 0


def _compare(match: Match, field: Field) -> bool:
    operator, kind = match.operator, field.kind
    if kind == "absent":
        return operator in ("is empty", "is nil")
    if operator == "==" and kind in _SCALARS:
        return _equals(field, match.value)
    if operator == "contains" and kind in ("text", "a map"):
        return match.value in field.value
    if operator == "contains" and kind == "a list":
        return any(_holds_value(field.child(index), match.value) for index in range(len(field.value)))
    if operator == "matches" and kind == "text":
        return match.pattern.search(to_bytes(field.value)) is not None
    if operator == "is empty" and kind in ("text", "a list", "a map"):
        return not field.value
    if operator == "is nil" and kind not in _SCALARS:
        return kind != "an object" and not field.value
    raise field.refusal(f'is {kind}, which "{operator}" does not take')


def _holds_value(item: Field, text: str) -> bool:
    if item.kind not in _SCALARS:
        raise item.refusal(f'is {item.kind}, which cannot be compared with a value; use "any"')
    if item.free_form and _converted(text, item.kind) is None:
        return False
    return _equals(item, text)


def _equals(field: Field, text: str) -> bool:
    if (wanted := _converted(text, field.kind)) is None:
        raise field.refusal(f'is {field.kind}, and "{text}" is not')
    return bool(field.value == wanted)


@lru_cache(maxsize=256)
def _converted(text: str, kind: Kind) -> str | float | None:
    """The text as a value of that kind, read as Go reads one, or None if it is not one."""
    if kind == "text":
        return text
    if kind == "a boolean":
        return _BOOLEANS.get(text)
    with suppress(ValueError):
        if kind == "a number":
            return constants.real(text)
        if text.isascii() and text == text.strip() and isinstance(number := constants.number(text), int):
            return number
    return None
