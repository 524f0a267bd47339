"""Job files on the command line: `-var`, `-var-file`, standard input, and problems as a compiler shows them."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from serai.jobspec.job_text import read_job_text
from serai.jobspec.parse import parse_saved_job
from serai.model.job import Job
from serai.model.problem import JobError, Problem
from serai.validation import admit, warnings
from serai_workers.cli.flags import option
from serai_workers.cli.problems import show_problems

STDIN = "<stdin>"


@dataclass(frozen=True)
class Variables:
    values: dict[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()


@dataclass
class JobFile:
    """A job as it was written, with its warnings; or, where it cannot be admitted, no job and every problem."""

    name: str
    text: str = ""
    job: Job | None = None
    problems: list[Problem] = field(default_factory=list)

    def show(self, problems: Iterable[Problem] | None = None) -> None:
        """Print the file's own problems, or others that were found in it, on stderr."""
        show_problems(self.problems if problems is None else problems, {self.name: self.text})


def variable_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `-var` and `-var-file`, and passes them as `variables`."""

    @option("var", "pairs", multiple=True, metavar="NAME=VALUE", help="Set a variable.  [env: NOMAD_VAR_<name>]")
    @option("var-file", "var_files", multiple=True, metavar="FILE", help="Set variables from an HCL or JSON file.")
    @functools.wraps(function)
    def with_variables(*positional: Any, pairs: tuple[str, ...], var_files: tuple[str, ...], **arguments: Any) -> Any:
        if not all("=" in pair for pair in pairs):
            raise click.UsageError("-var takes NAME=VALUE.")
        values = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
        return function(*positional, variables=Variables(values, tuple(map(Path, var_files))), **arguments)

    return with_variables


def load(path: str, variables: Variables, *, check: bool = True) -> JobFile:
    """Read a file, or standard input for `-`, and unless `check` is off apply every rule. Never raises."""
    file = JobFile(STDIN if path == "-" else path)
    try:
        file.text = read_job_text(lambda: click.open_file(path, "rb"), file.name)
        job = parse_saved_job(file.text, file.name, variables.values, variables.files)
        file.problems = warnings(admit(job)) if check else []
        file.job = job
    except JobError as error:
        file.problems = error.problems
    return file
