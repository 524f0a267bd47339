"""Every command in a real Nomad's help is one of serai's, or is refused with the name of its feature."""

import re
import subprocess

from serai.model import unserved
from serai_workers.cli.commands import COMMANDS, GROUPS
from serai_workers.cli.nomad_names import ALIASES
from tests.support.programs import require


def unaccounted(*words):
    shown = subprocess.run([require("nomad"), *words, "-help"], capture_output=True, text=True)
    text = shown.stdout + shown.stderr
    names = re.findall(r"^    ([a-z][\w-]*)  ", text.partition("Subcommands:")[2] if words else text, re.MULTILINE)
    assert names, text
    for name in names:
        command = " ".join([*words, name])
        if command in GROUPS or command == "server":
            yield from unaccounted(*words, name)
        elif not (command in COMMANDS or command in ALIASES or unserved.of_command(command)):
            yield command


def test_no_command_of_nomads_is_unknown():
    assert list(unaccounted()) == []


def test_no_command_of_serais_is_called_unserved_and_every_alias_leads_to_one():
    assert [words for words in (*COMMANDS, *GROUPS) if unserved.of_command(words)] == []
    assert [own for own in ALIASES.values() if own.partition(" -")[0] not in COMMANDS] == []
