"""Nomad's flags on serai's commands: each is carried out, or refused by its own name."""

import json
import os
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from serai.store.redis.connection import Store
from serai_workers.cli.commands import COMMANDS, serai
from tests.support.job_text import hcl
from tests.support.samples import job, node

IMAGE = 'config { image = "a" }; '
WITH_FILE = ("validate", "plan", "run")


@pytest.fixture(autouse=True)
def cluster_and_folder(pipeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(Store, "open", lambda *_, **__: pipeline.store)
    monkeypatch.setattr(Store, "close", lambda _: None)
    # The workers run whenever a command waits for them.
    monkeypatch.setattr("serai.client.handle.Handle._wait_until", settling(pipeline))


def settling(pipeline):
    from serai.client.handle import Handle

    until = Handle._wait_until

    def after_the_workers(*arguments, **options):
        pipeline.settle()
        return until(*arguments, **options)

    return after_the_workers


def run(*words):
    """The exit code and everything printed."""
    try:
        result = CliRunner().invoke(serai, words, standalone_mode=False, catch_exceptions=False)
    except click.ClickException as error:
        return 1, error.format_message()
    return result.return_value or 0, result.output


@pytest.mark.parametrize("flag", ["-hcl3-strict=false", "-follow-me", "-namespac=a", "-pretty", "--nope", "-x"])
def test_every_command_names_an_unknown_flag_whole(flag):
    answers = {words: run(*words.split(), flag) for words in COMMANDS}
    named = flag.partition("=")[0]
    assert {words: text for words, (code, text) in answers.items() if not code or f"'{named}'" not in text} == {}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("run -eval-priority=70", "its job's priority"),
        ("run --vault-namespace", "no Vault"),
        ("plan -tls-skip-verify", "-ca-cert"),
        ("stop -no-shutdown-delay", "shutdown_delay"),
        ("history -full", "-json"),
        ("inspect -t", "jq"),
        ("dispatch -ui", "dashboard"),
    ],
)
def test_a_flag_that_is_not_carried_out_is_refused_with_the_reason(words, reason):
    code, text = run("job", *words.split(), "web")
    assert code == (255 if words.startswith("plan") else 1)
    assert f"Nomad's {words.split()[1].partition('=')[0]}: " in text
    assert reason in text


def test_a_flags_value_is_not_taken_for_a_flag():
    Path("j.hcl").write_text('variable "a" {}\n' + hcl(job="meta { a = var.a }"))
    Path("-json=false").write_text('a = "1"')
    code, text = run("job", "run", "-var-file", "-json=false", "-output", "-ui=false", "-no-color", "j.hcl")
    assert (code, json.loads(text)["Job"]["Meta"]) == (0, {"a": "1"})


def test_one_letter_flags_may_still_be_run_together():
    assert run("events", "-n5")[0] == 0


def test_force_color_colours_a_pipe():
    assert "\x1b[" in run("job", "validate", "-force-color", "absent.hcl")[1]


@pytest.mark.parametrize("command", WITH_FILE)
@pytest.mark.parametrize("setting", ["-var-file=all.vars", "-var=other=3"])
def test_hcl2_strict_false_allows_a_value_for_an_undeclared_variable(command, setting):
    Path("j.hcl").write_text(hcl(job='type = "batch"; parameterized { }', task=IMAGE))
    Path("all.vars").write_text("other = 3\n")
    for strictness in ((), ("-hcl2-strict",), ("-hcl2-strict=true",)):
        code, text = run("job", command, *strictness, setting, "j.hcl")
        assert (bool(code), "no such variable is declared" in text) == (True, True)
    assert run("job", command, "-hcl2-strict=false", setting, "j.hcl")[0] == 0


@pytest.mark.parametrize("command", WITH_FILE)
def test_strict_refuses_work_that_will_not_run_as_it_does_a_bad_file(pipeline, command):
    Path("j.hcl").write_text(hcl(job="all_at_once = true", task=IMAGE + "schedule { }"))
    code, text = run("job", command, "-strict", "j.hcl")
    assert code == run("job", command, "absent.hcl")[0] != 0
    assert 'j.hcl:10:1: error: serai does not carry out an empty "schedule"' in text
    pipeline.settle()
    assert pipeline.client.jobs() == []


def test_strict_leaves_a_harmless_warning_a_warning():
    Path("j.hcl").write_text(hcl(job="all_at_once = true", task=IMAGE))
    code, text = run("job", "validate", "-strict", "j.hcl")
    assert (code, "warning: " in text) == (0, True)


def test_counts_and_resources_are_preserved_on_request(pipeline):
    pipeline.client.report_nodes([node()])
    pipeline.run(job(count=3, memory_mb=500))
    Path("j.hcl").write_text(job(image="app:2"))

    def after(*flags):
        assert run("job", "run", "-detach", "-policy-override", *flags, "j.hcl")[0] == 0
        (group,) = pipeline.client.job("web").stored.job.groups
        return group.count, group.tasks[0].resources.memory_mb, group.tasks[0].config["image"]

    assert after("-preserve-counts", "-preserve-resources") == (3, 500, "app:2")
    assert after("-preserve-resources") == (1, 500, "app:2")
    assert after() == (1, 256, "app:2")


def test_scale_takes_a_check_index_of_zero_as_none(pipeline):
    pipeline.run(job())
    assert run("job", "scale", "-detach", "-check-index=0", "web", "2")[0] == 0
    assert run("job", "stop", "-detach", "-global", "-yes", "web")[0] == 0


def test_an_empty_idempotency_token_is_none(pipeline):
    pipeline.run(job(kind="batch", top="parameterized {}"))
    for _ in range(2):
        run("job", "dispatch", "-detach", "-idempotency-token=", "-id-prefix-template", "x", "-priority=60", "web")
    assert [each.stored.job.priority for each in pipeline.client.jobs("web/dispatch-x-")] == [60, 60]


def test_a_url_is_refused_without_its_credentials():
    code, text = run("job", "run", "https://me:hunter2@127.0.0.1/j.hcl")
    assert (code, "does not download" in text, "hunter2" in text) == (1, True, False)


@pytest.mark.parametrize("words", [(), ("job",), ("node", "pool")])
def test_a_group_of_commands_names_an_unknown_flag_whole(words):
    assert "'-hcl2-strict'" in run(*words, "-hcl2-strict=false", "status")[1]
