"""pyproject.toml, the lock file and the imports agree."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RUNTIME = [Requirement(line) for line in PROJECT["dependencies"]]
DEVELOPMENT = [Requirement(line) for line in PROJECT["optional-dependencies"]["dev"]]
LOCK = [line for line in (ROOT / "requirements-dev.txt").read_text().splitlines() if not line.startswith("#")]
OURS = {"serai", "serai_workers", "tests", "benchmarks"}
RUN_NOT_IMPORTED = {"honcho", "import-linter", "mypy", "pytest-timeout", "pytest-xdist", "ruff", "schemathesis", "uv"}


def names(requirements):
    return {canonicalize_name(requirement.name) for requirement in requirements}


def applies(requirement, extras=()):
    return not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras))


def imported_by(*folders):
    """The distributions that the code in those folders imports."""
    modules = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    providers = packages_distributions()
    foreign = modules - OURS - sys.stdlib_module_names
    return {canonicalize_name(name) for module in foreign for name in providers.get(module, [module])}


def test_the_lock_holds_exact_versions_and_no_address():
    assert [line for line in LOCK if not re.fullmatch(r"[a-z0-9-]+==[\w.]+( ; [^/]+)?", line)] == []


def test_the_lock_covers_every_dependency_and_theirs():
    pins = {pin.name: next(iter(pin.specifier)).version for pin in map(Requirement, LOCK) if applies(pin)}
    pending, seen = list(filter(applies, RUNTIME + DEVELOPMENT)), set()
    while pending:
        wanted = pending.pop()
        name = canonicalize_name(wanted.name)
        assert name in pins, f"{name} is not pinned: run `make lock`"
        assert pins[name] in wanted.specifier, f"{pins[name]} does not meet {wanted}: run `make lock`"
        if (key := (name, *sorted(wanted.extras))) not in seen:
            seen.add(key)
            pending += [each for each in map(Requirement, requires(name) or ()) if applies(each, wanted.extras)]


def test_the_source_imports_exactly_what_it_declares():
    # pydantic pins its own core to one version, and it is uvicorn that imports wsproto.
    assert imported_by("shared", "workers") - {"pydantic-core"} == names(RUNTIME) - {"wsproto"}


def test_every_development_dependency_is_used():
    stubs = {f"types-{name}" for name in names(RUNTIME)}
    assert names(DEVELOPMENT) - imported_by("tests", "benchmarks") - RUN_NOT_IMPORTED - stubs == set()
