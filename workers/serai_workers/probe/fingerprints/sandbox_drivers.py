"""Whether this machine can run exec, java and exec2 tasks."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from serai.host import cgroups, sandbox
from serai.host.child import ChildError, run_child
from serai.model.node import Note
from serai.model.problem import SeraiError
from serai_workers.probe.reading import Reading

TIMEOUT_S = 20
T = TypeVar("T")


class _UntilChanged(Generic[T]):
    """What a program answered. It is asked again only after a failure, or once its file has changed."""

    def __init__(self, ask: Callable[[Path], T]) -> None:
        self._ask = ask
        self._last: tuple[object, T] | None = None

    def __call__(self, program: Path) -> T:
        stamp = (program, program.stat().st_ctime_ns)
        if not self._last or self._last[0] != stamp:
            self._last = stamp, self._ask(program)
        return self._last[1]


class SandboxDrivers:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._try_sandbox, self._describe_java = _UntilChanged(_try_sandbox), _UntilChanged(_describe_java)

    def __call__(self) -> Reading:
        try:
            self._check_sandbox()
        except SeraiError as error:
            # A note about driver.exec is shown for driver.exec2 too.
            return Reading(notes=tuple(_note(driver, error) for driver in ("exec", "java")))
        attributes, notes = {"driver.exec": "1"}, []
        if sandbox.has_landlock():
            attributes["driver.exec2"] = "1"
        else:
            notes.append(_note("exec2", "the kernel has no Landlock"))
        try:
            attributes |= self._describe_java(sandbox.find_java())
        except SeraiError as error:
            notes.append(_note("java", error))
        return Reading(attributes, tuple(notes))

    def _check_sandbox(self) -> None:
        if not self._enabled:
            raise SeraiError("SERAI_EXEC is false")
        if os.geteuid() != 0:
            raise SeraiError("the probe and the runner must be root")
        if not cgroups.writable().keys() >= {"cpu", "memory"}:
            raise SeraiError("no cgroup can be made for CPU and memory")
        self._try_sandbox(sandbox.find_bubblewrap())


def _note(driver: str, reason: object) -> Note:
    return Note(probe="exec", about=f"driver.{driver}", message=f"{driver} is not offered: {reason}")


def _output(name: str, argv: list[str]) -> str:
    try:
        done = run_child(argv, timeout_s=TIMEOUT_S, env={"PATH": os.defpath})
    except ChildError as error:
        raise SeraiError(f"{name} {error}") from None
    if done.code:
        raise SeraiError(f"{name} failed: {(done.stderr or done.stdout).strip()[:200]}")
    return done.stderr


def _try_sandbox(_: Path) -> None:
    _output("bubblewrap", sandbox.command(sandbox.showing(sandbox.host_paths())))


def _describe_java(program: Path) -> dict[str, str]:
    return java_attributes(_output("java", [str(program), "-version"]))


def java_attributes(output: str) -> dict[str, str]:
    """The attributes for what `java -version` printed, which may follow its warnings."""
    found = re.search(r'^\S+ version "(?P<version>[^"]+)".*\n(?P<runtime>.*)\n(?P<vm>.*)', output, re.MULTILINE)
    details = found.groupdict() if found else {}
    return {"driver.java": "1"} | {f"driver.java.{name}": value.strip() for name, value in details.items()}
