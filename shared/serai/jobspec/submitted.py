"""What is kept of a job file and its variables, for `job inspect -hcl`."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from serai.jobspec.hcl.load import variables_from_environment
from serai.jobspec.job_text import read_job_text
from serai.model.job_history import SubmittedSource


def submitted_source(
    text: str, variables: Mapping[str, object] | None = None, var_files: Sequence[Path] = ()
) -> SubmittedSource:
    """For a text that `parse_job` has read with these variables. Of the environment it keeps only what the job uses."""
    text = _storable(text.removeprefix("\ufeff"))
    if text.lstrip().startswith("{"):
        return SubmittedSource(text=text, format="json")
    flags = {
        _storable(name): _storable(value) if isinstance(value, str) else json.dumps(value, default=str)
        for name, value in {**variables_from_environment(text, os.environ), **(variables or {})}.items()
    }
    files = "".join(map(_variable_file_text, var_files))
    return SubmittedSource(text=text, variable_flags=flags, variable_files=files)


def _storable(text: str) -> str:
    """An argument or the environment may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()


def _variable_file_text(path: Path) -> str:
    # A pipe, as in `-var-file <(...)`, can be read only once, and the parser has done so.
    if not path.is_file():
        return f"# {path.name} was not a regular file, so its values are not kept.\n"
    return read_job_text(lambda: path.open("rb"), str(path)).removeprefix("\ufeff").rstrip("\n") + "\n"
