"""Parses and evaluates a whole file. Bad input never raises: the problems are returned with whatever could be read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from serai.jobspec.hcl.evaluate import Evaluator
from serai.jobspec.hcl.expand import Expander, Wanted
from serai.jobspec.hcl.functions import FunctionContext
from serai.jobspec.hcl.limits import Budget, LimitError, too_deep
from serai.jobspec.hcl.local_values import Locals
from serai.jobspec.hcl.narrow import narrowed
from serai.jobspec.hcl.parse import parse_file
from serai.jobspec.hcl.source import SourceFile
from serai.jobspec.hcl.syntax import Assignment, Section
from serai.jobspec.hcl.tree import Body
from serai.jobspec.hcl.variables import ENVIRONMENT_PREFIX, Variables
from serai.model.problem import Problem

_DECLARATIONS = ("variable", "variables", "locals")


def load(
    text: str,
    *,
    filename: str = "",
    variables: Mapping[str, object] | None = None,
    var_files: Sequence[Path] = (),
    environ: Mapping[str, str] | None = None,
    base_dir: Path | None = None,
    allow_undeclared: bool = False,
) -> tuple[Body, list[Problem]]:
    """Evaluates a file as Nomad does.

    A str in `variables` is the text of a `-var`; any other value is taken as it is. The file functions start from
    `base_dir`, and are errors without one.
    """

    def evaluate(source: SourceFile, file: Section) -> Body:
        evaluator = Evaluator(FunctionContext(Budget(), base_dir, "nomad"), defers=True)
        inputs, local_values = Variables(source, file, evaluator, lenient=allow_undeclared), Locals(source, file)
        inputs.set_values(environ or {}, var_files, variables or {})
        for name in inputs.declared:
            inputs.evaluate(name)
        scope = {"var": inputs.values, "local": local_values.values}
        for assignment in local_values.in_order():
            local_values.evaluate(assignment, evaluator, scope)
        return Expander(source, evaluator).body(_without_declarations(file), scope)

    return _read(text, filename, evaluate)


def variables_from_environment(text: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The values that `NOMAD_VAR_*` gives to the variables which the file declares, by name."""
    names: list[str] = []

    def note_names(source: SourceFile, file: Section) -> Body:
        evaluator = Evaluator(FunctionContext(Budget(), None, "nomad"), defers=True)
        names.extend(Variables(source, file, evaluator).declared)
        return Body()

    if any(key.startswith(ENVIRONMENT_PREFIX) for key in environ):
        _read(text, "", note_names)
    return {name: environ[key] for name in names if (key := ENVIRONMENT_PREFIX + name) in environ}


def load_values(text: str, *, filename: str = "") -> tuple[Body, list[Problem]]:
    """Evaluates a file with no variables or locals, such as a .tfvars file. An undefined name is an error."""
    evaluator = Evaluator(FunctionContext(Budget(), None, "terraform"), defers=False)
    return _read(text, filename, lambda source, file: Expander(source, evaluator).body(file, {}))


def load_terraform(
    text: str,
    *,
    filename: str = "",
    wanted: Wanted,
    only_key: Mapping[str, str] | None = None,
    variables: Mapping[str, object] | None = None,
    base_dir: Path | None = None,
) -> tuple[Body, list[Problem]]:
    """Evaluates the attributes for which `wanted(enclosing block types, name)` holds, and only lists the others.

    Variables and locals are evaluated only if a wanted attribute uses them, since the rest may refer to resources.
    `only_key` maps an attribute that is a list of objects to the one key to evaluate in each object.
    """

    def evaluate(source: SourceFile, file: Section) -> Body:
        evaluator = Evaluator(FunctionContext(Budget(), base_dir, "terraform"), defers=False)
        inputs, local_values = Variables(source, file, evaluator, terraform=True), Locals(source, file)
        inputs.set_values({}, (), variables or {})
        for section in file.sections:
            for name, key in (only_key or {}).items():
                if name in section.assignments and wanted((section.type,), name):
                    section.assignments[name] = narrowed(section.assignments[name], key, local_values.declared)
        # Paths start at the file's own folder.
        paths = dict.fromkeys(("module", "root"), ".")
        scope = {"var": inputs.values, "local": local_values.values, "path": paths}

        def prepare_variables(assignment: Assignment) -> None:
            for root, name in assignment.uses:
                if root == "var":
                    inputs.evaluate(name)

        def prepare(assignment: Assignment) -> None:
            prepare_variables(assignment)
            for needed in local_values.needed_by(name for root, name in assignment.uses if root == "local"):
                prepare_variables(needed)
                local_values.evaluate(needed, evaluator, scope)

        return Expander(source, evaluator, wanted, prepare).body(_without_declarations(file), scope)

    return _read(text, filename, evaluate)


def _without_declarations(file: Section) -> Section:
    return replace(file, sections=[section for section in file.sections if section.type not in _DECLARATIONS])


def _read(text: str, filename: str, evaluate: Callable[[SourceFile, Section], Body]) -> tuple[Body, list[Problem]]:
    source = SourceFile(text, filename, [])
    body, limit = Body(incomplete=True), None
    try:
        body = evaluate(source, parse_file(source))
    except LimitError as error:
        limit = error
    except RecursionError:
        # Each kind of nesting has its own count, and several kinds at their limits together can fill the stack.
        limit = too_deep()
    problems = sorted(source.problems, key=lambda each: (each.file != filename, each.file, each.line, each.column))
    if limit:
        problems.append(source.problem(limit.message, limit.at))
    return body, problems
