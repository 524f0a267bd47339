"""Files of `name = value` lines, or of one JSON object, that set variables."""

from pathlib import Path
from typing import Any

from serai.jobspec.hcl.errors import HclError, quote
from serai.jobspec.hcl.evaluate import Evaluator
from serai.jobspec.hcl.expand import settle
from serai.jobspec.hcl.limits import MAX_FILE_BYTES, LimitError
from serai.jobspec.hcl.parse import parse_file
from serai.jobspec.hcl.source import Source
from serai.model.problem import Problem


def read_variable_file(
    path: Path, problems: list[Problem], constants: Evaluator
) -> tuple[Source, list[tuple[str, int | None, Any]]]:
    """The file, and each name that it sets with its place and value."""
    source = Source("", str(path), problems)
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise LimitError(f"the file is past the limit of {MAX_FILE_BYTES:,} bytes")
        source = Source(data.decode().replace("\r\n", "\n"), str(path), problems)
        is_json = source.text.lstrip().startswith("{")
        return source, _json(source, constants) if is_json else _hcl(source, constants)
    except OSError as error:
        source.report(f"cannot read the variable file: {error.strerror}", None)
    except UnicodeDecodeError:
        source.report("the variable file is not UTF-8 text", None)
    except HclError as error:
        source.report_error(error)
    except LimitError as error:
        problems.append(source.problem(error.message, error.at))
    return source, []


def _hcl(source: Source, constants: Evaluator) -> list[tuple[str, int | None, Any]]:
    file = parse_file(source)
    for section in file.sections:
        source.report(f"a variable file cannot hold a {quote(section.type)} block", section.at, "write name = value")
    return [(name, each.at, settle(source, constants, each, {})) for name, each in file.assignments.items()]


def _json(source: Source, constants: Evaluator) -> list[tuple[str, int | None, Any]]:
    from serai.jobspec.hcl.functions.encoding import decode_json

    values = decode_json(constants.context, source.text)
    return [(name, None, value) for name, value in values.items() if name != "//"]
