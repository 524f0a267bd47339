"""Every flag in the help of a real Nomad's job commands is known to serai's."""

import re
import subprocess

import click
import pytest
from click.testing import CliRunner

from serai_workers.cli.commands import serai
from tests.support.programs import require

COMMANDS = (
    *("run", "plan", "validate", "stop", "dispatch", "scale", "revert", "inspect", "history", "periodic force"),
    *("start", "eval", "tag apply", "tag unset", "allocs", "deployments", "scaling-events"),
)


@pytest.mark.parametrize("words", COMMANDS)
def test_each_flag_is_taken_or_refused_with_a_reason(words):
    shown = subprocess.run([require("nomad"), "job", *words.split(), "-h"], capture_output=True, text=True)
    flags = re.findall(r"^  (-[\w-]+)", shown.stdout + shown.stderr, re.MULTILINE)
    assert "-region" in flags
    command = serai
    for word in ("job", *words.split()):
        command = command.get_command(click.Context(command), word)
    taken = {name for parameter in command.params for name in parameter.opts}
    for flag in set(flags) - taken - {"-no-color", "-force-color"}:
        result = CliRunner().invoke(command, [flag])
        assert f"does not carry out Nomad's {flag}: " in result.output
