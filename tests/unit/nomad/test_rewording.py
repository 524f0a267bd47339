"""serai's advice, in the words and commands of Nomad."""

import re
from pathlib import Path

import pytest

import serai
from serai.explain import advice
from serai.model.chain import Chain, Output, Step
from serai.model.node import Node
from serai.nomad.rewording import PHRASES, Rewording
from serai.nomad.settings import NomadSettings

NODE = Node(name="my node", id="abcdef12-0000")
USUAL = Rewording(NomadSettings("http://127.0.0.1:4646"), [NODE])


@pytest.mark.parametrize(
    ("ours", "nomads"),
    [
        ("serai node drain -disable 'my node'", "nomad node drain -disable abcdef12-0000"),
        ("serai node purge abcdef12", "nomad operator api -X PUT /v1/node/abcdef12-0000/purge"),
        ("serai job revert -namespace=shop 'my node' 3", "nomad job revert -namespace=shop 'my node' 3"),
        ("serai why -- -odd", "serai why -from http://127.0.0.1:4646 -- -odd"),
        ("serai node rejoin n1", ""),
    ],
)
def test_a_command_becomes_the_one_that_works_there(ours, nomads):
    assert USUAL.command(ours) == nomads


def test_a_command_names_a_nomad_that_is_not_the_usual_one():
    other = Rewording(NomadSettings.read("https://nomad.test", {"NOMAD_ADDR": "https://usual.test"}), [])
    assert other.text("see `serai job status a`") == "see `nomad job status -address=https://nomad.test a`"


def test_a_tasks_output_is_left_alone_and_a_step_with_no_counterpart_goes():
    output = Output(stderr=("try `serai doctor`",))
    steps = (Step(purpose="a", command="serai fsck"), Step(purpose="b", command="serai alloc stop 1"))
    chain = USUAL.answer(Chain(kind="failed", severity="critical", summary="", output=output, next=steps))
    assert (chain.output, [step.command for step in chain.next]) == (output, ["nomad alloc stop 1"])


def test_no_advice_about_a_node_names_serais_settings():
    assert [text for _, text in advice._ADVICE if re.search("serai|runner|probe", USUAL.text(text), re.I)] == []


def test_every_phrase_is_one_that_an_explanation_has():
    source = "".join(path.read_text() for path in (Path(serai.__file__).parent / "explain").rglob("*.py"))
    source += (Path(serai.__file__).parent / "scheduling/feasibility/checks.py").read_text()
    assert [phrase for phrase in PHRASES if phrase not in source] == []
