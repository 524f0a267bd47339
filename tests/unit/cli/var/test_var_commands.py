"""`serai var`, over Redis and over HTTP."""

import json
import re
import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from serai import InputError, SeraiError
from serai.store.redis.connection import Store
from serai_workers.cli.commands import serai
from serai_workers.cli.completion.candidates import candidates
from serai_workers.cli.var.spec import Spec, parse_spec
from tests.support.variables import MARK, key_file  # noqa: F401

AWKWARD = {"a.b": 'say "${x}" \\', "lines": "one\r\n\ttwo\n", "é": "\x1b[0m\u202e😀"}


@pytest.fixture
def client(pipeline, either_transport, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Store, "open", lambda *_, **__: pipeline.store)
    monkeypatch.setattr(Store, "close", lambda _: None)
    return pipeline.client


def invoke(words, stdin=None):
    return CliRunner().invoke(serai, ["var", *shlex.split(words)], stdin, standalone_mode=False, catch_exceptions=False)


def run(words, stdin=None):
    return invoke(words, stdin).stdout_bytes.decode()


def test_values_come_from_arguments_files_and_standard_input(client):
    Path("pem").write_bytes(b"one\r\ntwo\r\n")
    made = json.loads(run(r"put /app/db/ a=x=y pem=@pem in=- 'at=\@home'", "piped\n"))
    assert made["Items"] == {"a": "x=y", "pem": "one\r\ntwo\r\n", "in": "piped\n", "at": "@home"}
    assert json.loads(run("get --json app/db")) == made
    assert run("get -item pem app/db") == "one\r\ntwo\r\n"


def test_a_variable_that_exists_needs_force_or_its_index(client):
    index = int(re.fullmatch(r'Created variable "a" with modify index (\d+)\n', run("put -out none a k=1"))[1])
    for words in ("put a k=2", "purge -check-index 0 a"):
        with pytest.raises(SeraiError, match=f"Check-and-Set conflict.*-check-index={index} "):
            run(words)
    assert run(f"put -out none -check-index {index} a k=2").startswith("Updated")
    run("put -force a n=3")
    assert client.variable("a").items == {"n": "3"}
    assert run("purge a") == 'Successfully purged variable "a"!\n' and client.variables() == []


@pytest.mark.parametrize("form", ["json", "hcl"])
def test_what_get_prints_put_takes_back_once(client, form):
    client.in_namespace("web").put_variable("a", AWKWARD | {"gone": "1"})
    printed = run(f"get -namespace web -out {form} a")
    assert "\x1b" not in printed and "\u202e" not in printed
    assert 'index for "a.b"' in invoke(f"put -in {form} - gone= new=1", printed).stderr
    assert client.in_namespace("web").variable("a").items == AWKWARD | {"new": "1"}
    with pytest.raises(SeraiError, match="conflict"):
        run(f"put -in {form} -", printed)


@pytest.mark.parametrize("form", ["json", "hcl"])
def test_the_example_is_a_specification_also_as_windows_saves_it(client, form):
    run(f"init -out {form}")
    file = Path(f"spec.nv.{form}")
    assert file.stat().st_mode & 0o077 == 0
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    run(f"put -namespace web mine @{file} user=you")
    assert client.in_namespace("web").variable("mine").items == {"user": "you", "password": "change me"}
    with pytest.raises(SeraiError, match="exists"):
        run(f"init -out {form}")


def test_tables_and_templates(client):
    index = client.put_variable("a", {"k": "v", "long": "two\nlines"}).modify_index
    assert run("get -out table a").endswith(f"Check Index = {index}\n\nItems\nk    = v\nlong = two\\nlines\n")
    template = '{{ .Path }} {{ $.Items.k | printf "%q" }} {{ .ModifyIndex }} {{ .Lock }}'
    assert run(f"get -out go-template -template '{template}' a") == f'a "v" {index} <nil>\n'
    assert run("list -out go-template -template '{{ range . }}{{ .Path }};{{ end }}'") == "a;\n"
    assert re.fullmatch(r"Namespace +Path +Last Updated\ndefault +a +2.*Z\n", run("list -out table"))
    assert run("list -out table b") == "No matching variables found\n"


def test_a_list_is_paged(client):
    for namespace, path in (("default", "a/1"), ("default", "a/2"), ("web", "a/1"), ("web", "b")):
        client.in_namespace(namespace).put_variable(path, {"k": MARK})
    first = json.loads(run("list -namespace * -per-page 1 a"))
    assert [each["Path"] for each in first["Data"]] == ["a/1"] and MARK not in str(first)
    rest = run(f"list -namespace * -out terse -page-token {first['QueryMeta']['NextToken']} a")
    assert rest == "default  a/2\nweb      a/1\n"
    assert invoke("list -out terse -per-page 1").stderr == "Next page token: default.a/2\n"


def test_the_shell_completes_a_path(client, monkeypatch):
    monkeypatch.setattr("serai_workers.cli.completion.stored_names.TIMEOUT_S", 60)
    for path in ("app/db", "other"):
        client.in_namespace("web").put_variable(path, {"k": "v"})
    assert [each.value for each in candidates("serai var get -namespace web a")] == ["app/db"]


def test_mistakes_are_named_store_nothing_and_quote_no_value(client):
    Path("binary").write_bytes(b"\xff" + MARK.encode())
    for words, cause in {
        "put a": "at least one item",
        f"put a k=1 {MARK}": "Item 2 is not written as KEY=VALUE",
        "put a k=1 k=2": "given twice",
        "put a k=- n=-": "only once",
        f"put a k=@{MARK}": "cannot be read",
        "put a k=@binary": "not UTF-8",
        "put a k=@/dev/zero": "64 KiB",
        "put a @binary": "neither .hcl nor .json",
        "put / k=1": "Give the variable's path",
        "put a.b k=1": "letters, digits",
        "put -json -out table a k=1": "different forms",
        "put -template x a k=1": "together",
        "put -out go-template -template '{{ upper . }}' a k=1": '-template:1:4: there is no function "upper"',
        "get a": 'No variable matches "a"',
        "list -filter x": "The filter cannot be read",
        "lock a": "Give the command",
        "lock -ttl 1s a true": "between 10 seconds",
        "lock -delay soon a true": "30s or 5m",
    }.items():
        with pytest.raises((SeraiError, click.UsageError)) as refusal:
            run(words, "piped")
        assert cause in str(refusal.value) and MARK not in str(refusal.value), words
    assert client.variables() == []


def test_hcl_takes_heredocs_numbers_and_booleans_and_evaluates_nothing():
    text = (
        'items {\n a = <<EOT\n  ${x}\nEOT\n b = <<-END\n    x\n      y\n  END\n n = -7\n t = true\n "q r" = "${y}"\n}'
    )
    items = {"a": "  ${x}\n", "b": "  x\n    y\n", "n": "-7", "t": "1", "q r": "${y}"}
    assert parse_spec(text, "s.hcl", "hcl") == Spec(items=items)


@pytest.mark.parametrize(
    ("form", "text", "cause"),
    [
        ("hcl", f'itmes {{ k = "{MARK}" }}', "items"),
        ("hcl", "items {\n k = marked-s3cret }", "s:2:6: expected a string"),
        ("hcl", f'items {{ k = ["{MARK}"] }}', 'the item "k" is not a string'),
        ("hcl", 'items { k = "1"\n k = "2" }', "given twice"),
        ("hcl", f"items {{ k = <<EOT\n{MARK}\n}}", "heredoc is never closed"),
        ("json", f'{{"Items": {{"k": {MARK}}}}}', "s:1:17: not JSON"),
        ("json", '{"Path": 1}', "path is a string"),
        ("json", '{"ModifyIndex": -1}', "whole number"),
        pytest.param("json", "[" * 100_000, "is an object", id="deep"),
    ],
)
def test_a_bad_specification_is_refused(form, text, cause):
    with pytest.raises(InputError) as refusal:
        parse_spec(text, "s", form)
    assert cause in str(refusal.value) and MARK not in str(refusal.value)
