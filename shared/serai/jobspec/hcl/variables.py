"""`variable` and `variables` blocks, and the values given for them from outside."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from serai.jobspec.hcl.conversion import ANY, Type, convert, read_type, type_of
from serai.jobspec.hcl.errors import HclError, quote
from serai.jobspec.hcl.evaluate import FAILED, Evaluator, Namespace
from serai.jobspec.hcl.expand import evaluate_assignment, reject_unknown
from serai.jobspec.hcl.parse import parse_expression
from serai.jobspec.hcl.source import SourceFile
from serai.jobspec.hcl.syntax import Assignment, InvalidExpression, Section
from serai.jobspec.hcl.values import from_python, to_bool, to_string
from serai.jobspec.hcl.variable_files import read_variable_file

ENVIRONMENT_PREFIX = "NOMAD_VAR_"
_ATTRIBUTES = ("type", "default", "description")


@dataclass(slots=True)
class _GivenValue:
    """A value for a variable. Text from a flag or the environment is parsed once the variable's type is known."""

    origin: str
    value: Any
    source: SourceFile
    at: int | None = None
    is_text: bool = False


class Variables:
    def __init__(
        self, source: SourceFile, file: Section, evaluator: Evaluator, *, terraform: bool = False, lenient: bool = False
    ) -> None:
        """With `lenient`, a value for a variable that is not declared is left unused, and is no error."""
        self.source = source
        self.evaluator = evaluator
        self.terraform = terraform
        self.lenient = lenient
        # Defaults and given values are constants: they use no names and no functions.
        self.constants = Evaluator(replace(evaluator.context, functions=""), defers=False)
        self.values = Namespace("variable")
        self.values.incomplete = file.incomplete
        self.declared: dict[str, Section] = {}
        self._given: dict[str, list[_GivenValue]] = {}
        for section in file.sections:
            if section.type == "variables":
                self.values.incomplete |= section.incomplete
                reject_unknown(source, Section(section.at, section.type, [], sections=section.sections), (), ())
                for name, default in section.assignments.items():
                    self._declare(name, Section(default.at, "variable", [name], {"default": default}))
            elif section.type == "variable" and len(section.labels) == 1:
                self._declare(section.labels[0], section)
            elif section.type == "variable":
                source.report("a variable block takes one label, the variable's name", section.at)
                self.values.incomplete = True

    def _declare(self, name: str, section: Section) -> None:
        if earlier := self.declared.get(name):
            line = self.source.position(earlier.at)[0]
            self.source.report(f"variable {quote(name)} is already declared on line {line}", section.at)
            return
        if not re.fullmatch(r"[^\W\d][\w-]*", name):
            hint = "start with a letter or underscore, and use only letters, digits, underscores and dashes"
            self.source.report(f"{quote(name)} is not a valid name for a variable", section.at, hint)
        self.declared[name] = section
        if not self.terraform:
            reject_unknown(self.source, section, _ATTRIBUTES, ("validation",))

    def set_values(self, environ: Mapping[str, str], files: Sequence[Path], flags: Mapping[str, object]) -> None:
        """Takes the values given from outside. Later ones win: the environment, then each file, then the flags."""
        for name in self.declared:
            if (key := ENVIRONMENT_PREFIX + name) in environ:
                self._set_value(name, _GivenValue(key, environ[key], self.source, is_text=True))
        for path in files:
            source, values = read_variable_file(path, self.source.problems, self.constants)
            for name, at, value in values:
                self._set_value(name, _GivenValue("the variable file", value, source, at))
        for name, value in flags.items():
            try:
                self._set_value(
                    name, _GivenValue("-var", from_python(value), self.source, is_text=isinstance(value, str))
                )
            except HclError as error:
                self.source.report(f"variable {quote(name)}: {error.problems[0].message}", None)
                self._set_value(name, _GivenValue("-var", FAILED, self.source))

    def _set_value(self, name: str, given: _GivenValue) -> None:
        if self.terraform:
            # Its declaration is usually in another file of the module.
            self.declared.setdefault(name, Section(0, "variable", [name]))
        if name in self.declared:
            self._given.setdefault(name, []).append(given)
        elif not (self.lenient or self.values.incomplete):
            message = f"{given.origin} sets {quote(name)}, but no such variable is declared"
            given.source.report_error(HclError(message, given.at, near=(name, self.declared)))

    def evaluate(self, name: str) -> None:
        if name in self.values or name not in self.declared:
            return
        self.values[name] = FAILED
        try:
            self.values[name] = self._value(name, self.declared[name])
        except HclError as error:
            self.source.report_error(error)

    def _value(self, name: str, section: Section) -> Any:
        wanted, value = None, FAILED
        if typed := section.assignments.get("type"):
            optional = (lambda default: self.constants.value(default, {})) if self.terraform else None
            wanted = read_type(typed.expression, self.evaluator.budget, optional)
            if wanted.is_open and not self.terraform:
                hint = "give the exact type, or leave the type out"
                raise HclError('the type of a variable cannot use "any"', typed.expression.at, hint)
        if (described := section.assignments.get("description")) and not self.terraform:
            self.constants.converted(described.expression, {}, to_string)
        if default := section.assignments.get("default"):
            value = evaluate_assignment(self.source, self.constants, default, {})
            value = self._typed_value(
                name, _GivenValue("the default", value, self.source, default.expression.at), wanted or ANY
            )
            if wanted is None and value is not FAILED and not self.terraform:
                wanted = type_of(value)
        elif name not in self._given and not section.incomplete:
            hint = f"give it a default, or pass -var {name}=VALUE"
            raise HclError(f"variable {quote(name)} has no value", section.at, hint)
        for given in self._given.get(name, ()):
            value = self._typed_value(name, given, wanted)
        if value is not FAILED and not self.terraform:
            for rule in section.sections:
                if rule.type == "validation":
                    self._validate(name, value, rule)
        return value

    def _typed_value(self, name: str, given: _GivenValue, wanted: Type | None) -> Any:
        """The given value converted to the variable's type, or FAILED once the reason is reported."""
        value = given.value
        try:
            if given.is_text and wanted and wanted.kind not in ("string", "number"):
                value = self.constants.value(parse_expression(value), {})
            if value is FAILED:
                return FAILED
            self.evaluator.budget.spend_on_values((value,))
            return convert(value, wanted or ANY)
        except HclError as error:
            message, _, hint, _ = error.problems[0]
            at = self.declared[name].at if given.at is None and given.source is self.source else given.at
            given.source.report(f"{given.origin} does not suit variable {quote(name)}: {message}", at, hint)
            return FAILED

    def _validate(self, name: str, value: Any, rule: Section) -> None:
        reject_unknown(self.source, rule, ("condition", "error_message"), ())
        condition, message = rule.assignments.get("condition"), rule.assignments.get("error_message")
        if condition is None or message is None:
            if not rule.incomplete:
                self.source.report('a validation block needs "condition" and "error_message"', rule.at)
            return
        own = Namespace("variable")
        own[name] = value
        try:
            text = self._error_message(message)
            if ("var", name) not in condition.uses and not isinstance(condition.expression, InvalidExpression):
                raise HclError(f"the condition must test var.{name}", condition.expression.at)
            if not Evaluator(self.evaluator.context, defers=False).converted(
                condition.expression, {"var": own}, to_bool
            ):
                shown = "".join(character if character.isprintable() else " " for character in text[:500])
                raise HclError(f"invalid value for variable {quote(name)}: {shown}", condition.expression.at)
        except HclError as error:
            self.source.report_error(error)

    def _error_message(self, message: Assignment) -> str:
        text: str = self.constants.converted(message.expression, {}, to_string)
        sentence = text.strip()
        if not sentence or sentence[0].islower() or sentence[-1] not in ".?!":
            hint = 'start it with a capital letter, and end it with ".", "?" or "!"'
            self.source.report("the error message must be a full sentence", message.expression.at, hint)
        return text
